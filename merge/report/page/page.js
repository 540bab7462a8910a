// Puts the page together. A section with nothing in it is left out.

function heading() {
  const run = report.run;
  const began = new Date(run.start_unix_s * 1000);
  const facts = [
    counted(run.ranks, "rank"),
    run.mpi_library,
    !isNaN(began) && `${began.toISOString().slice(0, 16).replace("T", " ")} UTC`,
    run.id,
    !run.complete && "incomplete",
  ];
  const command = run.command.join(" ") || "libprof report";
  document.title = command;
  return html("header", {}, html("h1", {}, command), note(facts.filter(Boolean).join(" \u00b7 ")));
}

const PART_COLOURS = {
  compute: COMPUTE.colour,
  waiting: WAITING.colour,
  MPI: MPI.colour,
  "GPU wait": "#9a4a08",
  "OpenMP idle": "#f3cf6b",
  "I/O": OTHER.colour,
  blocked: "#8467b5",
  "lost CPU": "#b3303c",
};

function timeBar() {
  const whole = sum(data.time_parts.map(({ time_s: seconds }) => seconds));
  if (!(whole > 0)) return null;
  const parts = data.time_parts
    .filter(({ time_s: seconds }) => seconds > 0)
    .map(({ name, time_s: seconds }) => ({
      name: `${name} ${percent(seconds, whole)}`,
      colour: PART_COLOURS[name] ?? "#8d949e",
      seconds,
    }));
  const block = ({ name, colour, seconds }) =>
    withTip(
      html("div", { style: `background: ${colour}; width: ${(100 * seconds) / whole}%` }),
      () => `${name}\n${duration(seconds)}, all ranks together`,
    );
  return html(
    "div",
    { class: "division", role: "group", "aria-label": "How the time divides" },
    html("div", { class: "bar" }, parts.map(block)),
    legend(parts),
  );
}

function findingItem({ text, advice }) {
  return html("li", {}, html("p", {}, text), advice && html("p", { class: "advice" }, advice));
}

function findingsSection() {
  const { efficiency, steps, run } = report;
  const figure = (name, value, format, meaning) =>
    value != null && html("div", { title: meaning }, html("b", {}, format(value)), name);
  const stop = run.first_to_stop;
  const warnings = [
    stop && `Rank ${stop.rank} ${stop.certain ? "" : "probably "}stopped first: ${stop.where}.`,
    ...run.warnings,
  ];
  return [
    ...warnings.filter(Boolean).map((text) => html("p", { class: "warning" }, text)),
    timeBar(),
    data.scope && html("p", { class: "scope" }, data.scope),
    data.findings.length > 0
      ? html("ol", { class: "findings" }, data.findings.map(findingItem))
      : html("p", {}, data.no_finding),
    ...data.notes.map(note),
    html(
      "div",
      { class: "figures" },
      figure("run time", efficiency.run_s, duration, "Without MPI's start and end"),
      figure("parallel efficiency", efficiency.parallel, percent, "Mean compute time over run time"),
      figure("load balance", efficiency.load_balance, percent, "Mean compute time over the longest"),
      figure("communication efficiency", efficiency.communication, percent, "The longest compute time over run time"),
      figure("serialisation efficiency", efficiency.serialisation, percent, "What communication efficiency would be on an ideal network"),
      figure("transfer efficiency", efficiency.transfer, percent, "The run time on an ideal network over the real one"),
      figure("thread efficiency", efficiency.threads, percent, "The useful share of OpenMP's threads outside MPI"),
      figure("median step", steps.median_s, duration, "Half of the steps take longer"),
    ),
    efficiency.unavailable && note(`The efficiency is not known: ${efficiency.unavailable}.`),
  ];
}

function waitingSection() {
  if (!knowsWaiting) return [note(`Not known: ${data.waits_unavailable}.`)];
  const path = report.critical_path;
  const time = ["time", "time_s", duration];
  const ofPath = ["share", ({ time_s: seconds }) => seconds / path.time_s, percent];
  return [
    table("Where the waiting began", report.root_cause_places, [
      ["in", "text"],
      time,
      ["most on rank", "max_rank", String],
      ["there", "max_s", duration],
    ]),
    table("Who waited for whom", report.waits, [
      ["kind", ({ kind }) => kind.replace("_", " ")],
      ["rank", "rank", String],
      ["for rank", "caused_by", String],
      ["waits", "count", count],
      time,
    ]),
    table("Critical path", path.places, [["in", "text"], time, ofPath, ["above the mean", "imbalance_s", duration]]),
    table("Critical path, by NVTX range", path.regions, [["range", "name"], time, ofPath]),
  ];
}

function callsSection() {
  const extreme = (title, end) => [
    [title, ({ spread }) => spread[`${end}_s`], duration],
    ["on rank", ({ spread }) => spread[`${end}_rank`], String],
  ];
  const totals = [
    ["calls", "count", count],
    ["time", "time_s", duration],
    ["waiting", "wait_s", duration],
    ...extreme("least", "min"),
    ...extreme("most", "max"),
  ];
  const site = (entry) => (entry.function ? `${entry.where} (${entry.function})` : entry.where);
  return [
    table("MPI functions", report.calls, [
      ["function", "name"],
      ...totals,
      ["longest call", "longest_s", duration],
      ["sent", "bytes", size],
    ]),
    table("MPI call sites", report.sites, [["function", "name"], ["site", site], ...totals]),
    table("NVTX ranges", report.regions, [
      ["range", "name"],
      ["domain", "domain"],
      ["count", "count", count],
      ["time", "time_s", duration],
    ]),
  ];
}

const sections = [
  ["Findings", findingsSection()],
  ["Source", sourceSection()],
  ["Ranks over time", timeSection()],
  ["Waiting", waitingSection()],
  ["Between the calls", threadsSection()],
  ["Time by rank", ranksSection()],
  ["GPUs", gpusSection()],
  ["Steps", stepsSection()],
  ["Memory", memorySection()],
  ["Communication", communicationSection()],
  ["Call paths", pathsSection()],
  ["Calls", callsSection()],
]
  .filter(([, parts]) => parts.some(Boolean))
  .map(([title, parts]) => ({ title, parts, id: title.toLowerCase().replaceAll(" ", "-") }));

filled(document.body, {}, [
  heading(),
  html("nav", {}, sections.map(({ title, id }) => html("a", { href: `#${id}` }, title))),
  sections.map(({ title, parts, id }) => html("section", { id }, html("h2", {}, title), parts)),
  data.cut && note("Long tables hold only their first rows here. prof report --json has all of them."),
  tip,
]);
