"""Measures prof report and prof merge: beside otf2-print, on two cores, and at scale."""

from __future__ import annotations

import argparse
import json
import re
import resource
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from overhead import (
    ENVIRONMENT,
    LIBRARY,
    WORKLOADS,
    build,
    mpirun,
    print_heading,
    print_row,
    run_ranks,
    under,
)

BUILD = LIBRARY.parents[1]
PROF = str(BUILD / "bin" / "prof")
MPI = "openmpi"
CALLS_A_STEP = 10


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_mib: float
    output: str


def few_descriptors() -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))


def cost(command: list[str], repeats: int = 1) -> Cost:
    def once() -> Cost:
        begin = time.perf_counter()
        timed = ["/usr/bin/time", "-f", "%M", *command]
        done = subprocess.run(
            timed,
            env=ENVIRONMENT,
            capture_output=True,
            text=True,
            check=True,
            preexec_fn=few_descriptors,
        )
        return Cost(time.perf_counter() - begin, int(done.stderr.split()[-1]) / 1024, done.stdout)

    return sorted((once() for _ in range(repeats)), key=lambda one: one.seconds)[repeats // 2]


def simulate(folder: str, ranks: int, steps: int) -> str:
    subprocess.run(
        [str(BUILD / "tests" / "simulate"), f"{folder}/runs/halo", str(ranks), str(steps)],
        check=True,
    )
    return folder


def print_beside_otf2(program: Path) -> None:
    print_heading(
        "Million calls a second, on one core",
        "Workload",
        "prof report",
        "otf2-print --silent",
        "Ratio",
    )
    for workload in "ping-pong", "nonblocking", "allreduce":
        with tempfile.TemporaryDirectory() as folder:
            for tool in "libprof", "eztrace":
                run_ranks(MPI, [*under(tool, MPI), str(program), workload, "300"], folder)
            ours = cost([PROF, "report", "--json", f"{folder}/libprof-out"], 3)
            (anchor,) = Path(folder).rglob("*.otf2")
            theirs = cost(["otf2-print", "--silent", str(anchor)], 3)
        millions = sum(call["count"] for call in json.loads(ours.output)["calls"]) / 1e6
        rates = millions / ours.seconds, millions / theirs.seconds
        print_row(
            WORKLOADS[workload], *(f"{rate:.1f}" for rate in rates), f"{rates[0] / rates[1]:.2f}"
        )


def print_two_cores() -> None:
    print_heading(
        "A simulated halo exchange of 64 ranks and 9.6 million calls, in millions a second",
        *("Command", "Of", "1 process", "2 processes", "Ratio"),
    )
    with tempfile.TemporaryDirectory() as folder:
        simulate(folder, 64, 15_000)
        for options in ["report"], ["merge"], ["merge", "--max-events", "1e8"]:
            one, two = (cost([*launcher, PROF, *options, folder]) for launcher in ([], mpirun(MPI)))
            events = re.search(r"([\d,]+) events", one.output) if len(options) > 1 else None
            millions = int(events[1].replace(",", "")) / 1e6 if events else 9.6
            rates = (f"{millions / own.seconds:.1f}" for own in (one, two))
            print_row(
                f"`{' '.join(options)}`",
                "Events" if events else "Calls",
                *rates,
                f"{one.seconds / two.seconds:.2f}",
            )


def print_scale(sizes: list[tuple[int, int]]) -> None:
    print_heading(
        "Simulated halo exchanges, with 1,024 file descriptors",
        *("Ranks", "Calls, M", "Report, s", "Report, MiB", "Merge, s", "Merge, MiB"),
    )
    for ranks, steps in sizes:
        with tempfile.TemporaryDirectory() as folder:
            simulate(folder, ranks, steps)
            costs = [cost([PROF, command, folder]) for command in ("report", "merge")]
        figures = (f"{figure:.0f}" for own in costs for figure in (own.seconds, own.peak_mib))
        print_row(f"{ranks:,}", f"{ranks * steps * CALLS_A_STEP / 1e6:.0f}", *figures)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench reading", description=__doc__)
    parser.add_argument(
        "--scale", action="store_true", help="thousands of ranks instead; it takes ten minutes"
    )
    if parser.parse_args().scale:
        print_scale([(256, 3900), (256, 39000), (4096, 2450), (16384, 61)])
        return
    with tempfile.TemporaryDirectory() as folder:
        print_beside_otf2(build("overhead", MPI, folder))
    print_two_cores()


if __name__ == "__main__":
    main()
