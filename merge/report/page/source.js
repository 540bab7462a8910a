// The hot lines in their code. The data has them only with --source.

function listing({ file, problem, modified_unix_s: modified, lines }) {
  const whole = data.source.sampled_s;
  const row = ([number, text, seconds, marks], at) => {
    const share = whole > 0 ? Math.min(seconds / whole, 1) : 0;
    const classes = [
      at > 0 && number > lines[at - 1][0] + 1 && "after-gap",
      seconds > 0 && "hot",
      marks.length > 0 && "marked",
    ];
    const bar = `background: linear-gradient(to right, #f5bd85 ${100 * share}%, transparent 0)`;
    return html(
      "tr",
      { class: classes.filter(Boolean).join(" ") },
      html("td", {}, seconds > 0 && duration(seconds)),
      html("td", { style: bar }, seconds > 0 && percent(share)),
      html("td", { class: "number" }, String(number)),
      html("td", { class: "code" }, html("code", {}, text), marks.map((mark) => html("mark", {}, mark))),
    );
  };
  const isNewer = modified !== null && modified > report.run.start_unix_s;
  const doubt = problem || (isNewer && "It was changed after the run began, so its lines may have moved.");
  return html(
    "div",
    { class: "source", role: "group", "aria-label": file },
    html("h3", {}, file),
    doubt && html("p", { class: "warning" }, doubt),
    html("table", {}, html("tbody", {}, lines.map(row))),
  );
}

function sourceSection() {
  if (!data.source) return [];
  if (data.source.files.length === 0) {
    return [note("No finding or hot line has a known source line. That takes a program built with -g.")];
  }
  return [
    note("A line's time is the CPU time sampled in it on all ranks, with its share of all such time outside MPI."),
    ...data.source.files.map(listing),
  ];
}
