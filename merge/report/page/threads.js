function threadsSection() {
  const split = report.time_split;
  const whole = Object.values(split ?? {}).reduce((sum, seconds) => sum + seconds, 0);
  const parts = split && [
    ["compute", split.compute_s],
    ["MPI", split.mpi_s],
    ["OpenMP idle", split.openmp_idle_s],
    ["I/O", split.io_s],
    ["blocked", split.blocked_s],
    ["lost CPU", split.lost_cpu_s],
  ];
  const cpuTime = ["CPU time", "time_s", duration];
  const most = [
    ["most on rank", ({ spread }) => spread.max_rank, String],
    ["there", ({ spread }) => spread.max_s, duration],
  ];
  return [
    table("Time, all ranks", parts, [
      ["part", 0],
      ["time", 1, duration],
      ["share", ([, seconds]) => seconds / whole, percent],
    ]),
    table("Functions between MPI calls", report.samples?.functions, [
      ["function", "name"],
      cpuTime,
      ["a rank's mean", ({ spread }) => spread.mean_s, duration],
      ...most,
    ]),
    table("Lines", report.samples?.lines, [["line", "where"], ["function", "function"], cpuTime]),
    table("Files outside MPI", report.files, [
      ["file", ({ file }) => file ?? "(formatting or parsing)"],
      ["mostly in", "function"],
      ["time", "time_s", duration],
      ...most,
    ]),
    table("OpenMP regions", report.parallel_regions, [
      ["region", "where"],
      ["function", "function"],
      ["count", "count", count],
      ["time", "time_s", duration],
      ["threads", "threads", count],
      ["work", "work_s", duration],
      ["waiting", "wait_s", duration],
    ]),
  ];
}
