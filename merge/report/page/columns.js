// A chart of stacked times. Each column is {label, tip, times}, with a time for each of `parts`.
function columnChart(title, parts, columns) {
  const [width, height, left, top, bottom] = [1130, 230, 66, 8, 22];
  const most = largest(columns.map(({ times }) => sum(times))) || 1;
  const y = (seconds) => height - bottom - (seconds / most) * (height - bottom - top);
  const pitch = Math.min((width - left - 16) / columns.length, 110);
  const gap = pitch > 6 ? pitch / 8 : 0;
  const every = roundStep(Math.max((24 + 7 * largest(columns.map(({ label }) => label.length))) / pitch, 1));

  const grid = ticks(0, most, 5).flatMap((at) => [
    svg("line", { x1: left, x2: width, y1: y(at), y2: y(at), stroke: "var(--line)" }),
    label(left - 6, y(at), "end", duration(at)),
  ]);
  const stack = (column, at) => {
    const x = left + at * pitch;
    let below = 0;
    const blocks = column.times.map((seconds, part) => {
      below += seconds;
      return svg("rect", {
        x: x + gap,
        width: pitch - 2 * gap,
        y: y(below),
        height: y(0) - y(seconds),
        fill: parts[part].colour,
      });
    });
    const target = svg("rect", { x, width: pitch, y: 0, height, fill: "transparent" });
    const name = at % every === 0 && label(x + pitch / 2, height - 9, "middle", column.label);
    return withTip(svg("g", { "shape-rendering": "crispEdges" }, blocks, target, name), () => column.tip);
  };
  const chart = drawing(width, height, title, grid, columns.map(stack));
  return html("div", {}, controls(legend(parts)), chart);
}

// The same for a row of ranks or GPUs. Where there are many, a column stands for neighbours:
// it shows the one with most of the first part, since a mean would hide a straggler.
function breakdown(noun, entries, nameOf, parts) {
  const group = Math.ceil(entries.length / 256);
  const column = (at) => {
    const own = entries.slice(at * group, (at + 1) * group);
    const first = parts[0].time;
    const shown = own.reduce((most, entry) => (first(entry) > first(most) ? entry : most));
    const times = parts.map(({ time }) => Math.max(time(shown), 0));
    const lines = parts.map(({ name }, part) => `${name}: ${duration(times[part])}`);
    const who = `${noun} ${nameOf(shown)}`;
    return { label: `${nameOf(own[0])}`, times, tip: [who, ...lines].join("\n") };
  };
  return html(
    "div",
    {},
    columnChart(`Time by ${noun}`, parts, upTo(Math.ceil(entries.length / group)).map(column)),
    group > 1 && note(`Of each ${group} ${noun}s, the one that computes longest is drawn.`),
  );
}
