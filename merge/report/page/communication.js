// Who sends to whom. An index is a rank, or a group of neighbouring ranks where there are many.

const SIDE = 540;
const MOST_EDGES = 512;
const groups = Math.ceil(data.matrix.ranks / data.matrix.group);
const links = data.matrix.cells.map(([from, to, messages, bytes]) => ({ from, to, messages, bytes }));
const firstRankOf = (index) => index * data.matrix.group;
const ranksOf = (index) =>
  spanOf("rank", firstRankOf(index), Math.min(firstRankOf(index + 1), data.matrix.ranks) - 1);
const linkText = ({ from, to, messages, bytes }) =>
  `${ranksOf(from)} to ${ranksOf(to)}\n${counted(messages, "message")}, ${size(bytes)}`;

// From 0 to 1. The root keeps light traffic visible beside heavy traffic.
function weigher(measure) {
  const most = largest(links.map((link) => link[measure.name])) || 1;
  return (link) => Math.sqrt(link[measure.name] / most);
}

function matrix(measure) {
  const margin = 56;
  const cell = (SIDE - margin - 14) / groups;
  const place = (index) => margin + index * cell;
  const weight = weigher(measure);
  const cells = links.map((link) => {
    const square = svg("rect", {
      x: place(link.to),
      y: place(link.from),
      width: cell,
      height: cell,
      fill: MPI.colour,
      "fill-opacity": 0.12 + 0.88 * weight(link),
    });
    return withTip(square, () => linkText(link));
  });
  const axes = ticks(0, groups - 1, 10, 1).flatMap((index) => [
    label(place(index + 0.5), margin - 10, "middle", `${firstRankOf(index)}`),
    label(margin - 6, place(index + 0.5), "end", `${firstRankOf(index)}`),
  ]);
  const [middle, side] = [place(groups / 2), groups * cell];
  return drawing(
    SIDE,
    SIDE,
    "Communication matrix",
    svg("rect", { x: margin, y: margin, width: side, height: side, fill: "none", stroke: "var(--line)" }),
    svg("g", { "shape-rendering": "crispEdges" }, cells),
    axes,
    label(middle, 22, "middle", "receiver"),
    svg("g", { transform: `translate(8 ${middle}) rotate(-90)` }, label(0, 0, "middle", "sender")),
  );
}

function graph(measure) {
  const radius = SIDE / 2 - 44;
  const dot = clamp(radius / groups * 2, 3, 12);
  const point = (index, distance = radius) => {
    const angle = (2 * Math.PI * index) / groups;
    return [SIDE / 2 + distance * Math.sin(angle), SIDE / 2 - distance * Math.cos(angle)];
  };
  const weight = weigher(measure);
  const between = links.filter(({ from, to }) => from !== to);
  const shown = between.sort((one, other) => weight(other) - weight(one)).slice(0, MOST_EDGES);

  // It bends towards the centre and to its own side, so that the two directions stay apart.
  const edge = (link) => {
    const [[x1, y1], [x2, y2]] = [link.from, link.to].map((index) => point(index, radius - dot));
    const bend = [
      0.4 * (x1 + x2) + 0.1 * SIDE + 0.06 * (y2 - y1),
      0.4 * (y1 + y2) + 0.1 * SIDE - 0.06 * (x2 - x1),
    ];
    const path = svg("path", {
      d: `M${x1} ${y1} Q${bend.join(" ")} ${x2} ${y2}`,
      fill: "none",
      stroke: MPI.colour,
      "stroke-opacity": 0.2 + 0.5 * weight(link),
      "stroke-width": 0.6 + (dot / 2.5) * weight(link),
      "marker-end": "url(#arrow)",
    });
    return withTip(path, () => linkText(link));
  };
  const edges = shown.map(edge);
  const stress = (wanted) => edges.forEach((path, at) => path.classList.toggle("dimmed", !wanted(shown[at])));
  const node = (index) => {
    const [cx, cy] = point(index);
    const total = (end) => sum(links.map((link) => (link[end] === index ? link[measure.name] : 0)));
    const circle = svg("circle", {
      cx,
      cy,
      r: dot,
      fill: "var(--ink)",
      onpointerenter: () => stress(({ from, to }) => from === index || to === index),
      onpointerleave: () => stress(() => true),
    });
    const text = (end) => measure.format(total(end));
    return withTip(circle, () => `${ranksOf(index)}\nsent ${text("from")}\nreceived ${text("to")}`);
  };
  const arrow = svg(
    "marker",
    { id: "arrow", viewBox: "0 0 8 8", refX: 7, refY: 4, orient: "auto", markerWidth: 4, markerHeight: 4 },
    svg("path", { d: "M0 0 L8 4 L0 8 Z", fill: MPI.colour }),
  );
  const names = upTo(groups)
    .filter((index) => index % Math.ceil(groups / 16) === 0)
    .map((index) => label(...point(index, radius + dot + 18), "middle", `${firstRankOf(index)}`));
  return html(
    "div",
    {},
    drawing(SIDE, SIDE, "Communication graph", arrow, edges, upTo(groups).map(node), names),
    between.length > shown.length && note(`The ${MOST_EDGES} heaviest of ${count(between.length)} links.`),
  );
}

function traffic() {
  if (links.length === 0) return note("No point-to-point message was traced.");
  const measures = [
    { name: "bytes", format: size },
    { name: "messages", format: (value) => counted(value, "message") },
  ];
  return chooser("Point-to-point traffic in", measures, (measure) => {
    const most = measure.format(largest(links.map((link) => link[measure.name])));
    const grouped = data.matrix.group > 1 ? ` Ranks are drawn in groups of ${data.matrix.group}.` : "";
    return html(
      "div",
      {},
      html("div", { class: "pair" }, matrix(measure), graph(measure)),
      note(`The darkest cell is ${most}.${grouped}`),
    );
  });
}

function communicationSection() {
  const moved = [
    ["count", "count", count],
    ["total", "bytes", size],
    ["time", "time_s", duration],
  ];
  const { matched, unmatched_sends: sends, unmatched_receives: receives } = report.messages;
  return [
    traffic(),
    sends + receives > 0 &&
      note(`${counted(matched, "message")} matched; ${counted(sends, "send")} and ${counted(receives, "receive")} did not.`),
    table("Sizes sent", report.sizes, [
      ["function", "name"],
      ["from", "min_bytes", size],
      ["to", "max_bytes", size],
      ...moved,
    ]),
    table("File I/O", report.io, [["function", "name"], ["file", "file"], ...moved]),
    table("One-sided calls", report.one_sided.calls, [["function", "name"], ...moved]),
    table("One-sided traffic", report.one_sided.matrix, [
      ["origin", "origin", String],
      ["target", "target", String],
      ...moved,
    ]),
  ];
}
