// What all parts of the page are made of. A run's names only ever become text nodes.

const data = JSON.parse(document.getElementById("data").textContent);
const report = data.report;

// They differ in lightness too, for readers who cannot tell hues apart.
const COMPUTE = { name: "compute", colour: "#c9d6e4" };
const MPI = { name: "MPI", colour: "#2b66a8" };
const WAITING = { name: "waiting", colour: "#ec8420" };
const knowsWaiting = data.waits_unavailable === null;
const MPI_OR_WAITING = { ...MPI, name: "MPI, with any waiting" };

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else node.setAttribute(name, value);
  }
  node.append(...children.flat().filter(Boolean));
  return node;
}

const html = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const note = (text) => html("p", { class: "note" }, text);
const button = (label, onclick) => html("button", { type: "button", onclick }, label);
const controls = (...children) => html("div", { class: "controls" }, ...children);

function legend(parts) {
  const entry = ({ name, colour }) =>
    html("span", {}, html("i", { style: `background: ${colour}` }), name);
  return html("div", { class: "legend" }, parts.map(entry));
}

// A menu of `choices` by their names, and what `draw` makes of the chosen one.
function chooser(label, choices, draw) {
  const shown = html("div", {}, draw(choices[0]));
  const onchange = (event) => shown.replaceChildren(draw(choices[event.target.selectedIndex]));
  const menu = html("select", { onchange }, choices.map(({ name }) => html("option", {}, name)));
  return html("div", {}, controls(html("label", {}, `${label} `, menu)), shown);
}

const tip = html("div", { class: "tip", hidden: "" });

// `text` is given the pointer's event, and may return nothing.
function withTip(node, text) {
  node.addEventListener("pointermove", (event) => {
    tip.textContent = text(event) ?? "";
    tip.hidden = tip.textContent === "";
    tip.style.left = `${Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20)}px`;
    tip.style.top = `${Math.min(event.clientY + 14, innerHeight - tip.offsetHeight - 4)}px`;
  });
  node.addEventListener("pointerleave", () => (tip.hidden = true));
  return node;
}

const sum = (values) => values.reduce((total, value) => total + value, 0);
const largest = (values) => values.reduce((most, value) => Math.max(most, value), 0);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const upTo = (length) => Array.from({ length }, (_, at) => at);

function scaled(value, step, units) {
  let unit = 0;
  for (; unit + 1 < units.length && value >= step - 0.5; ++unit) value /= step;
  const decimals = unit === 0 ? 0 : (value < 99.95) + (value < 9.995);
  return `${value.toFixed(decimals)} ${units[unit]}`;
}

const duration = (s) => (s === 0 ? "0" : scaled(s * 1e9, 1000, ["ns", "\u00b5s", "ms", "s"]));
const size = (bytes) => scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
const rate = (perSecond) => scaled(perSecond, 1000, ["B/s", "kB/s", "MB/s", "GB/s", "TB/s"]);
const count = (value) => value.toLocaleString("en-US");
const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
const percent = (part, whole = 1) => `${(whole > 0 ? (100 * part) / whole : 0).toFixed(1)}%`;
const span = (first, last) => (first === last ? `${first}` : `${first}\u2013${last}`);
const spanOf = (noun, first, last) => `${noun}${first === last ? "" : "s"} ${span(first, last)}`;

function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= least);
}

// Round values from `low` to `high`, no more than about `most` of them.
function ticks(low, high, most, leastStep = 0) {
  const rough = Math.max((high - low) / most, leastStep);
  if (!(rough > 0)) return [low];
  const step = roundStep(rough);
  const first = Math.ceil(low / step);
  return upTo(Math.floor(high / step) - first + 1).map((at) => (first + at) * step);
}

const label = (x, y, anchor, text) =>
  svg("text", { x, y, "text-anchor": anchor, "dominant-baseline": "middle" }, text);
const drawing = (width, height, title, ...children) =>
  svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": title }, ...children);
