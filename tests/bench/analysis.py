"""Measures what call paths and the monitor cost a job."""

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


def print_monitor(program: Path) -> None:
    def used(*settings: str) -> float:
        with tempfile.TemporaryDirectory() as folder:
            command = [*PRELOAD, *settings, str(program)]
            return 100 * float(run_ranks(MPI, command, folder)["cores"])

    unsampled = "LIBPROF_SAMPLE=0"
    turns = [(used(), used(unsampled), used(unsampled, "LIBPROF_MONITOR=off")) for _ in range(3)]
    columns = "The defaults", "`--sample 0`", "Also `--monitor off`"
    print_heading("Percent of a core in a rank that sleeps", *columns)
    print_row(*(f"{statistics.median(own):.2f}" for own in zip(*turns)))


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench analysis", description=__doc__)
    parser.add_argument("--launches", type=int, default=7, help="of each job, for its median")
    launches = parser.parse_args().launches
    with tempfile.TemporaryDirectory() as folder:
        program = build("overhead", MPI, folder)
        print_paths(program, launches)
        print_monitor(build("idle", MPI, folder))


if __name__ == "__main__":
    main()
