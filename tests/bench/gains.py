"""Holds predicted gains against programs that were then really changed.

Each program is run, its time after a change is predicted from that run alone, and then it is run
with the change made. Times are from the end of MPI_Init to MPI_Finalize, and the error is a share
of the first run's. The status is 1 if any error is over the target.
"""

from __future__ import annotations

import argparse
import statistics
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from answers import Failure, Product, add_build_option, execute
from overhead import HERE, print_heading, print_row

TARGET = 0.05
NVTX = HERE.parents[1] / ".venv" / "cuda" / "include"
COMPILER_FLAGS = ["-g", "-O1", "-fopenmp", f"-I{NVTX}"]

SOURCE = r"""
// The arguments are a shape and then settings, such as solve=8,4: milliseconds for each rank or
// thread, of which the last stands for the rest. Over two ranks sleep, so that two cores suffice.
#include <mpi.h>
#include <nvtx3/nvToolsExt.h>
#include <omp.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))
#define WORLD MPI_COMM_WORLD
// What a sleep overshoots is taken off the next, so cutting work into more blocks adds none.
#define WORK(ms)                                                 \
  do {                                                           \
    const double end = now() + (ms) * 1e-3 - overshot;           \
    volatile double x = 1;                                       \
    if ((ms) <= 0) break;                                        \
    if (size > 2) {                                              \
      const double left = end - now();                           \
      if (left > 0) usleep((useconds_t)(left * 1e6));            \
      overshot = now() - end < 3e-4 ? now() - end : 3e-4;        \
      break;                                                     \
    }                                                            \
    while (now() < end)                                          \
      for (int i = 0; i < 1000; i++) x = x * 1.0000001 + 1e-9;   \
  } while (0)

static int rank, size, in, out;
static double overshot;
static char** words;

static double now(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec + 1e-9 * t.tv_nsec;
}

static double setting(const char* name, int index) {
  for (char** word = words; *word; word++) {
    const char* at = *word + strcspn(*word, "=");
    if (at - *word != strlen(name) || strncmp(*word, name, strlen(name))) continue;
    while (index-- > 0 && strchr(at + 1, ',')) at = strchr(at + 1, ',');
    return atof(at + 1);
  }
  return 0;
}

NOINLINE void solve(double ms) { WORK(ms); }
NOINLINE void refine(double ms) { WORK(ms); }

static void collective(void) {
  solve(setting("solve", rank));
  if (setting("barrier", 0)) MPI_Barrier(WORLD);
  nvtxRangePushA("mesh");
  refine(setting("refine", rank));
  nvtxRangePop();
  MPI_Allreduce(&out, &in, 1, MPI_INT, MPI_SUM, WORLD);
}

static void halo(void) {
  MPI_Request requests[2];
  solve(setting("solve", rank));
  MPI_Irecv(&in, 1, MPI_INT, (rank + size - 1) % size, 0, WORLD, requests);
  MPI_Isend(&out, 1, MPI_INT, (rank + 1) % size, 0, WORLD, requests + 1);
  if (!setting("poll", 0)) {
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    return;
  }
  for (int done = 0; !done;) MPI_Testall(2, requests, &done, MPI_STATUSES_IGNORE);
}

static void pipeline(void) {
  const int blocks = setting("blocks", 0);
  for (int block = 0; block < blocks; block++) {
    if (rank > 0) MPI_Recv(&in, 1, MPI_INT, rank - 1, 0, WORLD, MPI_STATUS_IGNORE);
    solve(setting("solve", rank) / blocks);
    refine(setting("refine", rank) / blocks);
    if (rank < size - 1) MPI_Send(&out, 1, MPI_INT, rank + 1, 0, WORLD);
  }
  MPI_Barrier(WORLD);
}

static void farm(void) {
  const int tasks = setting("tasks", 0);
  MPI_Status status;
  for (out = 0; rank == 0 && out < tasks + size - 1; out++) {
    MPI_Recv(&in, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &status);
    refine(setting("refine", rank));
    MPI_Send(&out, 1, MPI_INT, status.MPI_SOURCE, 0, WORLD);
  }
  while (rank > 0) {
    MPI_Send(&out, 1, MPI_INT, 0, 0, WORLD);
    MPI_Recv(&in, 1, MPI_INT, 0, 0, WORLD, &status);
    if (in >= tasks) break;
    solve(setting("solve", rank));
  }
}

// With one message under way at a time, holding each back is the same as a slower network.
static void turns(void) {
  if (rank == 1) MPI_Recv(&in, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
  solve(setting("solve", rank));
  refine(setting("latency", 0));
  MPI_Send(&out, 1, MPI_INT, 1 - rank, 0, WORLD);
  if (rank == 0) MPI_Recv(&in, 1, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
}

static void threads(void) {
  refine(setting("refine", 0));
#pragma omp parallel num_threads(2)
  solve(setting("solve", omp_get_thread_num()));
  MPI_Allreduce(&out, &in, 1, MPI_INT, MPI_SUM, WORLD);
}

int main(int argc, char** argv) {
  int level;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &level);
  MPI_Comm_rank(WORLD, &rank);
  MPI_Comm_size(WORLD, &size);
  words = argv + 2;
  MPI_Barrier(WORLD);
  for (int step = setting("steps", 0); step > 0; step--) {
    if (!strcmp(argv[1], "collective")) collective();
    if (!strcmp(argv[1], "halo")) halo();
    if (!strcmp(argv[1], "pipeline")) pipeline();
    if (!strcmp(argv[1], "farm")) farm();
    if (!strcmp(argv[1], "turns")) turns();
    if (!strcmp(argv[1], "threads")) threads();
  }
  MPI_Finalize();
}
"""

# A cold crystal in the lower half of the box, so the atoms stay with the first of the two ranks.
LAMMPS_INPUT = """\
units lj
boundary f p p
processors 2 1 1
lattice fcc 1.0
region box block -1 49 0 7 0 7
region lower block 0 23 0 7 0 7
create_box 1 box
create_atoms 1 region lower
mass 1 1.0
velocity all create 0.2 87287 loop geom
pair_style lj/cut 2.5
pair_coeff 1 1 1.0 1.0 2.5
neigh_modify every 20 delay 0 check no
fix 1 all nve
fix 2 all wall/reflect xlo EDGE xhi EDGE
if "${balanced}" then "balance 1.0 shift x 20 1.0"
run 400
"""


@dataclass(frozen=True)
class Case:
    label: str
    ranks: int
    fixed: str  # The program's arguments that stay,
    before: str  # and those that change.
    after: str
    asked: str  # The options of `prof whatif`, or the kind of the finding whose gain is taken.
    mpi: str = "openmpi"


CASES = [
    Case("Balanced work", 2, "collective steps=80", "solve=11,5", "solve=8", "--balance", "mpich"),
    Case(
        "One of two phases balanced",
        2,
        "collective steps=70 barrier=1 refine=2,5",
        "solve=9,3",
        "solve=6",
        "--balance solve",
    ),
    Case(
        "A halo that polls, balanced",
        2,
        "halo steps=80 poll=1",
        "solve=11,3",
        "solve=7",
        "late_rank",
    ),
    Case(
        "A slow rank in a ring",
        4,
        "halo steps=70",
        "solve=7,7,13,7",
        "solve=7",
        "--like-the-others 2",
    ),
    Case(
        "A faster function",
        2,
        "collective steps=120 refine=4.3",
        "solve=8.6",
        "solve=4.3",
        "--speedup solve=2",
        "mpich",
    ),
    Case(
        "A faster NVTX range",
        2,
        "collective steps=70 solve=5",
        "refine=6,3",
        "refine=2,1",
        "--speedup mesh=3",
    ),
    Case(
        "Faster, until another rank is last",
        2,
        "collective steps=70 refine=0,9",
        "solve=13,0",
        "solve=3.25,0",
        "--speedup solve=4",
    ),
    Case(
        "The hottest function, off the critical path",
        4,
        "collective steps=70 refine=11,0",
        "solve=0,9",
        "solve=0,4.5",
        "--speedup solve=2",
    ),
    Case(
        "A pipeline with a faster stage",
        4,
        "pipeline steps=5 blocks=16 solve=100,100,0,100",
        "refine=0,0,180,0",
        "refine=0,0,60,0",
        "--speedup refine=3",
    ),
    Case(
        "A pipeline with more blocks",
        4,
        "pipeline steps=4 solve=150",
        "blocks=4",
        "blocks=150",
        "pipeline",
    ),
    Case(
        "A farm with a faster master",
        5,
        "farm steps=1 tasks=200 solve=11",
        "refine=5",
        "refine=1",
        "--speedup refine=5",
    ),
    Case(
        "More latency, made by holding messages back",
        2,
        "turns steps=400 solve=1",
        "latency=0",
        "latency=0.5",
        "--latency +500us",
    ),
    Case(
        "OpenMP threads balanced",
        1,
        "threads steps=80",
        "solve=3,11",
        "solve=7",
        "thread_imbalance",
    ),
    Case(
        "A faster serial section between OpenMP regions",
        1,
        "threads steps=120 solve=4.3",
        "refine=6.6",
        "refine=2.2",
        "--speedup refine=3",
    ),
    Case(
        "LAMMPS with `balance`", 2, "lmp -in in.half -log none -var balanced", "0", "1", "--balance"
    ),
]


def record(case: Case, arguments: str, product: Product, top: Path) -> Path:
    folder = Path(tempfile.mkdtemp(prefix=f"case-{CASES.index(case) + 1}-", dir=top))
    command = f"{case.fixed} {arguments}".split()
    if command[0] == "lmp":
        (folder / "in.half").write_text(LAMMPS_INPUT)
        command = ["OMP_NUM_THREADS=1", *command]
    else:
        program = top / f"gains-{case.mpi}"
        if not program.exists():
            execute([f"mpicc.{case.mpi}", *COMPILER_FLAGS, "gains.c", "-o", program], top)
        command = [str(program), *command]
    product.record(folder, case.mpi, case.ranks, *command)
    return folder


def measured_s(product: Product, folder: Path) -> float:
    # It is the same whatever the scenario.
    return float(product.ask(folder, "whatif", "--network", "ideal")["measured_s"])


def predict(case: Case, product: Product, folder: Path) -> tuple[float, float, list[str]]:
    """The run's time, the time that is predicted, and why that is weak."""
    if case.asked.startswith("--"):
        answer = product.ask(folder, "whatif", *case.asked.split())
        return answer["measured_s"], answer["predicted_s"], answer["warnings"]
    findings = product.ask(folder, "report")["findings"]
    gains = [finding["gain_s"] for finding in findings if finding["kind"] == case.asked]
    if not gains or gains[0] is None:
        raise Failure(f"no finding of kind {case.asked} has a gain")
    before_s = measured_s(product, folder)
    return before_s, before_s - gains[0], []


def print_case(case: Case, product: Product, top: Path, launches: int, notes: list[str]) -> bool:
    """Returns whether the prediction holds."""
    asked = f"`{case.asked}`" if case.asked.startswith("--") else f"`gain_s` of `{case.asked}`"
    turns = []
    try:
        for _ in range(launches):
            *times, warnings = predict(case, product, record(case, case.before, product, top))
            turns.append((*times, measured_s(product, record(case, case.after, product, top))))
    except Failure as failure:
        print_row(case.label, asked, "", "", "", "failed")
        notes.append(f"{case.label}: {failure}")
        return False
    notes += [f"{case.label}: {warning}" for warning in warnings]
    before_s, predicted_s, after_s = (statistics.median(own) for own in zip(*turns))
    error: float = (predicted_s - after_s) / before_s
    cells = (f"{seconds:.3f}" for seconds in (before_s, predicted_s, after_s))
    print_row(case.label, asked, *cells, f"{error:+.1%}")
    return abs(error) <= TARGET


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench gains", description=__doc__)
    parser.add_argument("--only", default="", metavar="TEXT", help="just the labels that have it")
    parser.add_argument("--launches", type=int, default=1, help="of each job, for its median")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the runs there")
    add_build_option(parser)
    options = parser.parse_args()
    cases = [case for case in CASES if options.only.lower() in case.label.lower()]
    if not cases or options.launches < 1:
        parser.error("that leaves nothing to run")

    product = Product(options.build)
    notes: list[str] = []
    print_heading("Seconds", "Change", "Predicted by", "Before", "Predicted", "After", "Error")
    with tempfile.TemporaryDirectory() as scratch:
        if options.keep:
            options.keep.mkdir(parents=True, exist_ok=True)
        top = Path(tempfile.mkdtemp(prefix="gains-", dir=options.keep or scratch)).resolve()
        (top / "gains.c").write_text(SOURCE)
        held = [print_case(case, product, top, options.launches, notes) for case in cases]
    print(f"\n{sum(held)} of {len(held)} are within {TARGET:.0%}.", *notes, sep="\n")
    sys.exit(0 if all(held) else 1)


if __name__ == "__main__":
    main()
