"""Measures what call paths, sampling and the monitor cost a job, and how fast the report is."""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import tempfile
from pathlib import Path

from overhead import (
    LIBRARY,
    ROUNDS,
    WORKLOADS,
    added_ns,
    build,
    launch,
    print_heading,
    print_row,
    run_ranks,
)

BUILD = LIBRARY.parents[1]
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
        print_row(WORKLOADS[workload], *(f"{ns:.0f}" for ns in added), f"{added[1] / added[2]:.2f}")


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


def print_report(label: str, folder: str) -> None:
    def once() -> tuple[float, float, float]:
        command = [str(BUILD / "bin" / "prof"), "report", "--json", folder]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as prof:
            assert prof.stdout is not None
            calls = sum(call["count"] for call in json.load(prof.stdout)["calls"])
            used = os.wait4(prof.pid, 0)[2]
        return calls / 1e6, calls / 1e6 / (used.ru_utime + used.ru_stime), used.ru_maxrss / 1024

    medians = map(statistics.median, zip(*(once() for _ in range(3))))
    print_row(label, *(f"{value:.1f}" for value in medians))


def print_reports(program: Path) -> None:
    print_heading("The full report", "Run", "Calls, M", "M calls a CPU second", "Peak, MiB")
    for workload in REGULAR:
        with tempfile.TemporaryDirectory() as folder:
            command = [*PRELOAD, f"LIBPROF_DIR={folder}", str(program), workload, "1000"]
            run_ranks(MPI, command, folder)
            print_report(f"{WORKLOADS[workload]}, 2 ranks", folder)
    for ranks, steps in (16, 20_000), (16, 200_000), (4096, 100):
        with tempfile.TemporaryDirectory() as folder:
            simulate = [str(BUILD / "tests" / "simulate"), f"{folder}/runs/halo"]
            subprocess.run([*simulate, str(ranks), str(steps)], check=True)
            print_report(f"Simulated halo exchange, {ranks:,} ranks", folder)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench analysis", description=__doc__)
    parser.add_argument("--launches", type=int, default=7, help="of each job, for its median")
    launches = parser.parse_args().launches
    with tempfile.TemporaryDirectory() as folder:
        program = build("overhead", MPI, folder)
        print_paths(program, launches)
        print_sampling(build("stolen", MPI, folder), launches)
        print_monitor(build("idle", MPI, folder))
        print_reports(program)


if __name__ == "__main__":
    main()
