// A column is a step, or several in a long run: then the slowest of them shows above their mean.
function stepChart() {
  const grouped = data.series.some((some) => some.count > 1);
  const parts = grouped
    ? [{ ...MPI, name: "mean" }, { ...COMPUTE, name: "slowest" }]
    : [{ ...MPI, name: "step time" }];
  let last = 0;
  const column = ({ count: steps, mean_s: mean, max_s: most }) => {
    const first = last + 1;
    last += steps;
    const times = steps > 1 ? `mean ${duration(mean)}, slowest ${duration(most)}` : duration(mean);
    return {
      label: `${first}`,
      times: grouped ? [mean, Math.max(most - mean, 0)] : [mean],
      tip: `${spanOf("step", first, last)}\n${times}`,
    };
  };
  return columnChart("Step times", parts, data.series.map(column));
}

function stepsSection() {
  const steps = report.steps;
  if (steps.count === null) return [note(`None: ${steps.unavailable}.`)];
  const source = steps.source === "range" ? `the range ${steps.range}` : "what repeats";
  return [
    html(
      "p",
      {},
      `${counted(steps.count, "step")}, from ${source} on rank ${steps.rank}. ` +
        `The first takes ${duration(steps.first_s)} and the median ${duration(steps.median_s)}. ` +
        `${counted(steps.warm_up, "warm-up step")}, ${counted(steps.outlier_count, "outlier")}.`,
    ),
    stepChart(),
    table("The slowest outliers", steps.outliers, [
      ["step", "step", String],
      ["time", "time_s", duration],
      ["times the median", ({ time_s: time }) => time / (steps.median_s || time), (times) => times.toFixed(1)],
    ]),
  ];
}
