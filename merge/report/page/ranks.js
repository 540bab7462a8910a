// Where each rank's and each GPU's time went.

const ranks = entriesOf(data.ranks);
const devices = entriesOf(data.devices).map((device, index) => ({ ...device, index }));
const OTHER = { colour: "#5fb0a0" };
const inMpi = (rank) => (rank.mpi_s === null ? null : Math.max(rank.mpi_s - rank.startup_s, 0));

function ranksSection() {
  const compute = { ...COMPUTE, time: (rank) => rank.compute_s };
  const splits = [
    knowsWaiting
      ? {
          name: "waiting",
          parts: [
            { ...COMPUTE, time: (rank) => rank["main/outside_s"] },
            { ...MPI, time: (rank) => rank["main/mpi_s"] },
            { ...WAITING, time: (rank) => rank["main/wait_s"] },
          ],
        }
      : { name: "MPI", parts: [compute, { ...MPI_OR_WAITING, time: inMpi }] },
    {
      name: "collectives",
      parts: [
        compute,
        { ...MPI, name: "other MPI calls", time: (rank) => inMpi(rank) - rank.collective_s },
        { ...OTHER, name: "collectives", time: (rank) => rank.collective_s },
      ],
    },
  ];
  const traced = ranks.filter((rank) => rank.wall_s !== null);
  const some = (key, column) => (ranks.some((rank) => rank[key] !== null) ? [[column, key, duration]] : []);
  return [
    traced.length > 0 &&
      chooser("Show the cost of", splits, ({ parts }) => breakdown("rank", traced, ({ rank }) => rank, parts)),
    table("Ranks", ranks, [
      ["rank", "rank", String],
      ["host", "host"],
      ["compute", "compute_s", duration],
      ...some("step_compute/stddev_s", "\u00b1 a step"),
      ["in MPI", inMpi, duration],
      ["collectives", "collective_s", duration],
      ["waiting", "wait_s", duration],
      ...some("gpu_wait_s", "for its GPU"),
      ["made others wait", "caused_s", duration],
      ["critical path", "critical_s", duration],
    ]),
  ];
}

function gpusSection() {
  if (!report.gpu && !report.nccl) return [];
  const parts = [
    { ...COMPUTE, time: (device) => device.compute_s },
    { ...MPI, name: "communication", time: (device) => device.communication_s },
    { ...OTHER, name: "copies", time: (device) => device.copy_s },
    { ...WAITING, name: "idle", time: (device) => device.idle_s },
  ];
  const timed = [
    ["count", "count", count],
    ["time", "time_s", duration],
  ];
  return [
    !report.gpu && note(`No GPU was traced: ${report.gpu_unavailable}.`),
    devices.length > 0 && breakdown("GPU", devices, ({ index }) => index, parts),
    table("GPUs", devices, [
      ["GPU", "index", String],
      ["name", "name"],
      ["host", "host"],
      ["ranks", (device) => device.ranks.join(", ")],
      ...parts.map(({ name, time }) => [name, time, duration]),
      ["NCCL beside compute", "overlap_s", duration],
    ]),
    table("Kernels", report.gpu?.kernels, [["kernel", "name"], ...timed]),
    table("GPU work, by the ranges that launched it", report.gpu?.ranges, [
      ["range", "name"],
      ["domain", "domain"],
      ...timed,
      ["self", "self_s", duration],
    ]),
    table("NCCL operations", report.nccl?.operations, [
      ["operation", "name"],
      ["ranks", "ranks", count],
      ["from", "min_bytes", size],
      ["to", "max_bytes", size],
      ...timed,
      ["algorithm bandwidth", "algorithm_bytes_per_s", rate],
      ["bus bandwidth", "bus_bytes_per_s", rate],
    ]),
    table("Copies", report.gpu?.copies, [
      ["direction", (copies) => copies.direction + (copies.pageable ? ", pageable" : "")],
      ...timed,
      ["total", "bytes", size],
      ["bandwidth", "bytes_per_s", rate],
    ]),
    table("CUDA calls", report.gpu?.calls, [["function", "name"], ...timed]),
  ];
}
