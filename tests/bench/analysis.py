"""Measures what call paths, sampling and the monitor cost a job."""

from __future__ import annotations

import argparse
import statistics
import tempfile
from pathlib import Path

from overhead import (
    LABELS,
    LIBRARY,
    ROUNDS,
    added_ns,
    build,
    launch,
    print_heading,
    print_row,
    run_ranks,
)

MPI = "openmpi"
PRELOAD = ["env", f"LD_PRELOAD={LIBRARY}"]
REGULAR = ["ping-pong", "nonblocking", "allreduce"]


def print_paths(program: Path, launches: int) -> None:
    print_heading("Added ns a call", "Workload", "Depth 1", "Depth 8", "EZTrace", "Depth 8/EZTrace")
    for workload in REGULAR:
        tools = ["libprof", "paths", "eztrace"]
        turns = [
            [launch(program, MPI, tool, [workload, str(ROUNDS)]) for tool in tools]
            for _ in range(launches)
        ]
        added = [added_ns(list(samples)) for samples in zip(*turns)]
        print_row(LABELS[workload], *(f"{ns:.0f}" for ns in added), f"{added[1] / added[2]:.2f}")


def print_sampling(program: Path, launches: int) -> None:
    def stolen(hz: int) -> float:
        with tempfile.TemporaryDirectory() as folder:
            printed = run_ranks(MPI, [*PRELOAD, f"LIBPROF_SAMPLE={hz}", str(program)], folder)
        return 100 * float(printed["stolen"])

    print_heading("Time taken from a computing rank", "Samples a second", "Taken, %", "Added, %")
    rates = [0, 100, 1000]
    turns = [[stolen(hz) for hz in rates] for _ in range(launches)]
    taken = [statistics.median(values) for values in zip(*turns)]
    for hz, percent in zip(rates, taken):
        print_row(f"{hz:,}", f"{percent:.2f}", f"{percent - taken[0]:.2f}")


def print_monitor(program: Path) -> None:
    def used(interval: str) -> float:
        with tempfile.TemporaryDirectory() as folder:
            command = [*PRELOAD, f"LIBPROF_MONITOR={interval}", str(program)]
            return 100 * float(run_ranks(MPI, command, folder)["cores"])

    off, on = map(statistics.median, zip(*((used("off"), used("0.1")) for _ in range(3))))
    print(f"\nlibprof's thread takes {on:.2f}% of a core, and {off:.2f}% with --monitor off.")


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench analysis", description=__doc__)
    parser.add_argument("--launches", type=int, default=7, help="of each job, for its median")
    launches = parser.parse_args().launches
    with tempfile.TemporaryDirectory() as folder:
        program = build("overhead", MPI, folder)
        print_paths(program, launches)
        print_sampling(build("stolen", MPI, folder), launches)
        print_monitor(build("idle", MPI, folder))


if __name__ == "__main__":
    main()
