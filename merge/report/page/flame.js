// Call paths, outermost on top, each as wide as its time on all ranks.

const FRAME_HEIGHT = 22;
const LEAST_WIDTH = 0.002;

function flameGraph() {
  const nodes = data.flame.map(([, name, time, isCall]) => ({ name, time, isCall, children: [] }));
  nodes.slice(1).forEach((node, at) => {
    node.parent = nodes[data.flame[at + 1][0]];
    node.parent.children.push(node);
  });
  const frames = html("div", { class: "flame" });
  const search = html("input", { type: "search", placeholder: "Find a function", "aria-label": "Find a function" });
  let focus = nodes[0];

  function frame(node, depth, left, width) {
    const own = button(node.name, () => {
      focus = node;
      tip.hidden = true;
      draw();
    });
    Object.assign(own.style, {
      top: `${depth * FRAME_HEIGHT}px`,
      left: `${100 * left}%`,
      width: `${100 * width}%`,
      background: (node.isCall ? MPI : COMPUTE).colour,
      color: node.isCall ? "white" : "",
    });
    own.classList.toggle("dimmed", !node.name.toLowerCase().includes(search.value.toLowerCase()));
    return withTip(own, () => `${node.name}\n${duration(node.time)}, ${percent(node.time, nodes[0].time)}`);
  }

  function draw() {
    const above = [];
    for (let node = focus.parent; node; node = node.parent) above.unshift(node);
    const drawn = above.map((node, depth) => frame(node, depth, 0, 1));
    let deepest = 0;
    const add = (node, depth, left) => {
      if (node.time / focus.time < LEAST_WIDTH) return;
      drawn.push(frame(node, depth, left, node.time / focus.time));
      deepest = Math.max(deepest, depth);
      for (const child of node.children) {
        add(child, depth + 1, left);
        left += child.time / focus.time;
      }
    };
    add(focus, above.length, 0);
    frames.replaceChildren(...drawn);
    frames.style.height = `${(deepest + 1) * FRAME_HEIGHT}px`;
  }

  search.addEventListener("input", draw);
  draw();
  const parts = [{ ...COMPUTE, name: "function" }, { ...MPI, name: "MPI call" }];
  return html("div", {}, controls(search, legend(parts)), frames);
}

function pathsSection() {
  if (data.flame[0][2] === 0) return [note("No call or sample was traced.")];
  const more = report.samples
    ? "--stack-depth sets how many callers are recorded."
    : `This is time in MPI alone: ${report.samples_unavailable}.`;
  return [
    flameGraph(),
    note(`Click a frame to zoom in, and the top one to go back. ${more}`),
  ];
}
