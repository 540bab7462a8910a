"""Measures what sampling and the timing of OpenMP cost a job."""

from __future__ import annotations

import argparse
import sqlite3
import statistics
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from overhead import LIBRARY, build, print_heading, print_row, run_ranks, under

PROF = LIBRARY.parents[1] / "bin" / "prof"
MPI = "mpich"
PRELOAD = under("libprof", MPI)
TICKS_IN_AN_HOUR = 30_566  # At the default rate. tests/unit/preload/sampling_test.cc checks it.
MELT = """
lattice fcc 0.8442
region box block 0 12 0 12 0 12
create_box 1 box
create_atoms 1 box
mass 1 1.0
velocity all create 3.0 87287
pair_style lj/cut 2.5
pair_coeff 1 1 1.0 1.0 2.5
fix 1 all nve
run 4000
print "{}"
"""
PARSING = """
import ast, inspect, typing
from mpi4py import MPI
for _ in range(200):
    ast.unparse(ast.parse(inspect.getsource(typing)))
MPI.COMM_WORLD.Barrier()
print({})
"""


def in_turns(commands: Sequence[list[str]], launches: int, ranks: int) -> list[dict[str, float]]:
    """For each command, the medians of what it prints."""

    def once(command: list[str]) -> Any:
        with tempfile.TemporaryDirectory() as folder:
            return run_ranks(MPI, command, folder, ranks)

    turns = [[once(command) for command in commands] for _ in range(launches)]
    return [
        {key: statistics.median(printed[key] for printed in own) for key in own[0]}
        for own in zip(*turns)
    ]


def print_sampling(folder: str, launches: int) -> None:
    program = str(build("stolen", MPI, folder))
    tools = {
        "No tool": [],
        "`--sample 0`": [*PRELOAD, "LIBPROF_SAMPLE=0"],
        "The defaults": PRELOAD,
        "`--sampler timer`": [*PRELOAD, "LIBPROF_SAMPLER=timer"],
        "`--sample 1000`": [*PRELOAD, "LIBPROF_SAMPLE=1000"],
    }
    print_heading("A rank that computes", "Setting", "Taken, %", "Added, %", "Added memory, MiB")
    results = in_turns([[*prefix, program] for prefix in tools.values()], launches, ranks=2)
    for name, own in zip(tools, results):
        added = {key: value - results[0][key] for key, value in own.items()}
        cells = 100 * own["stolen"], 100 * added["stolen"], added["peak_kib"] / 1024
        print_row(name, *(f"{cell:.2f}" for cell in cells))


def print_regions(folder: str, launches: int) -> None:
    columns = "Runtime", "Bare, ns", "libprof adds", "EZTrace adds", "libprof/EZTrace"
    print_heading("An empty parallel region of two threads", *columns)
    for runtime, compiler, module in ("libgomp", "gcc", "openmp"), ("libomp", "clang", "ompt"):
        flags = f"-cc={compiler}", "-fopenmp", "-Wl,--as-needed"
        plain = str(build("empty_regions", MPI, folder, *flags).rename(f"{folder}/plain"))
        with_mpi = str(build("empty_regions", MPI, folder, *flags, "-DWITH_MPI"))
        commands = [[with_mpi], [*PRELOAD, with_mpi], ["eztrace", "-t", module, plain]]
        results = in_turns(commands, 3 * launches, ranks=1)
        bare, ours, theirs = (own["region_ns"] for own in results)
        cells = (f"{ns:,.0f}" for ns in (bare, ours - bare, theirs - bare))
        print_row(runtime, *cells, f"{(ours - bare) / (theirs - bare):.2f}")


def trace_at(hz: int, command: list[str], folder: str) -> tuple[int, int]:
    """The bytes and the samples of a launch."""
    logs = Path(folder) / f"{Path(command[0]).name}-{hz}"
    settings = [f"LIBPROF_SAMPLE={hz}", f"LIBPROF_DIR={logs}", "LIBPROF_MONITOR=off"]
    run_ranks("openmpi", [*PRELOAD, *settings, *command], folder, ranks=1)
    size = sum(path.stat().st_size for path in logs.glob("runs/*/*.pb"))
    export = [str(PROF), "merge", str(logs), "--format", "sqlite", "--output", f"{logs}.db"]
    subprocess.run(export, check=True, capture_output=True)
    with closing(sqlite3.connect(f"{logs}.db")) as database:
        return size, database.execute("SELECT count(*) FROM stack_samples").fetchone()[0]


def print_sizes(folder: str) -> None:
    (Path(folder) / "in.melt").write_text(MELT)
    programs = {
        "LAMMPS": ["lmp", "-in", "in.melt", "-log", "none"],
        "Python, in deep recursion": ["/usr/bin/python3", "-c", PARSING],
    }
    print_heading("The samples of one thread", "Program", "Samples", "Bytes each", "MB in an hour")
    for name, command in programs.items():
        (unsampled, _), (size, count) = (trace_at(hz, command, folder) for hz in (0, 1000))
        each = (size - unsampled) / count
        print_row(name, f"{count:,}", f"{each:.0f}", f"{each * TICKS_IN_AN_HOUR / 1e6:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench threads", description=__doc__)
    parser.add_argument("--launches", type=int, default=7, help="of each job, for its median")
    launches = parser.parse_args().launches
    with tempfile.TemporaryDirectory() as folder:
        print_sampling(folder, launches)
        print_regions(folder, launches)
        print_sizes(folder)


if __name__ == "__main__":
    main()
