"""Measures prof report and prof merge: beside otf2-print and a mere decoder, and at scale."""

from __future__ import annotations

import argparse
import json
import os
import re
import resource
import shutil
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from overhead import (
    ENVIRONMENT,
    LABELS,
    LIBRARY,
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
ONE_CORE = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
TWO_CORES = ["taskset", "--cpu-list", ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))]


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_mib: float
    output: str


def few_descriptors() -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))


def cost(command: list[str], run: Path, *, cached: bool = False) -> Cost:
    if not cached:
        for path in run.glob(".cache-*"):
            path.unlink()
    shutil.rmtree(run.parents[1] / "plugins", ignore_errors=True)
    begin = time.perf_counter()
    done = subprocess.run(
        ["/usr/bin/time", "-f", "%M", *command],
        env=ENVIRONMENT,
        capture_output=True,
        text=True,
        check=True,
        preexec_fn=few_descriptors,
    )
    return Cost(time.perf_counter() - begin, int(done.stderr.split()[-1]) / 1024, done.stdout)


def medians(commands: list[list[str]], run: Path, repeats: int = 7) -> list[Cost]:
    """The commands take turns, so that a slow minute of the machine costs each alike."""
    rounds = [[cost(command, run) for command in commands] for _ in range(repeats)]
    return [sorted(costs, key=lambda one: one.seconds)[repeats // 2] for costs in zip(*rounds)]


def simulate(folder: str, ranks: int, steps: int, *options: str) -> Path:
    run = Path(folder) / "runs" / "-".join([str(ranks), str(steps), *options])
    subprocess.run(
        [str(BUILD / "tests" / "simulate"), str(run), str(ranks), str(steps), *options], check=True
    )
    return run


def print_beside_otf2(profs: dict[str, str], program: Path) -> None:
    print_heading(
        "Million calls a second, on one core",
        *("Workload", "Decoding alone", "otf2-print --silent"),
        *(f"Report, {name}" for name in profs),
        "Against otf2-print",
    )
    for workload in "ping-pong", "nonblocking", "allreduce":
        with tempfile.TemporaryDirectory() as folder:
            for tool in "libprof", "eztrace":
                run_ranks(MPI, [*under(tool, MPI), str(program), workload, "300"], folder)
            (anchor,) = Path(folder).rglob("*.otf2")
            (run,) = Path(folder).glob("libprof-out/runs/*")
            commands = [
                [str(BUILD / "tests" / "decode"), str(run)],
                ["otf2-print", "--silent", str(anchor)],
                *([prof, "report", "--json", str(run)] for prof in profs.values()),
            ]
            costs = medians([ONE_CORE + command for command in commands], run)
        millions = sum(call["count"] for call in json.loads(costs[-1].output)["calls"]) / 1e6
        print_row(
            LABELS[workload],
            *(f"{millions / own.seconds:.1f}" for own in costs),
            f"{costs[1].seconds / costs[-1].seconds:.2f}",
        )


def print_two_cores(profs: dict[str, str], run: Path) -> None:
    print_heading(
        "A simulated halo exchange of 64 ranks and 9.6 million calls, in millions a second",
        *("Command", "Of", "Build", "1 core", "2 cores", "Ratio", "2 processes", "Ratio"),
    )
    for options in ["report"], ["merge", "--max-events", "1e8"]:
        for name, prof in profs.items():
            launchers = ONE_CORE, TWO_CORES, mpirun(MPI)
            one, *twos = medians([[*own, prof, *options, str(run)] for own in launchers], run)
            events = re.search(r"([\d,]+) events", one.output) if len(options) > 1 else None
            millions = int(events[1].replace(",", "")) / 1e6 if events else 9.6
            cells = [f"{millions / one.seconds:.1f}"]
            for two in twos:
                cells += [f"{millions / two.seconds:.1f}", f"{one.seconds / two.seconds:.2f}"]
            print_row(f"`{' '.join(options)}`", "Events" if events else "Calls", name, *cells)


def print_analysed(profs: dict[str, str], run: Path) -> None:
    print_heading(
        "The same run once it has been analysed, in seconds",
        *("Build", "Report", "Whole timeline", "Window of 1%", "Its share"),
    )
    for name, prof in profs.items():
        report = [prof, "report", "--json", str(run)]
        length_s = json.loads(cost(report, run).output)["ranks"][0]["wall_s"]
        merge = [prof, "merge", "--max-events", "1e8", str(run)]
        window = [*merge, "-o", str(run.with_suffix(".pb")), "--window"]
        window.append(f"{0.5 * length_s:.6f}:{0.51 * length_s:.6f}")
        seconds = [cost(command, run, cached=True).seconds for command in (report, merge, window)]
        print_row(name, *(f"{own:.2f}" for own in seconds), f"{seconds[2] / seconds[1]:.1%}")


def record(program: Path, things: str, count: int, folder: str) -> Path:
    logs = Path(folder) / f"{things}-{count}"
    subprocess.run(
        [*mpirun("mpich"), *under("libprof", "mpich"), str(program), things, str(count)],
        env=ENVIRONMENT | {"LIBPROF_DIR": str(logs)},
        capture_output=True,
        check=things != "receives",
    )
    (run,) = logs.glob("runs/*")
    return run


def print_growth(profs: dict[str, str], folder: str) -> None:
    print_heading(
        "Ten times the input, in seconds",
        *("Input", "Command", "Build", "Once", "Ten times", "Ratio"),
    )
    program = build("many_things", "mpich", folder)
    calls = [simulate(folder, 64, steps) for steps in (1500, 15_000)]
    threads = [record(program, "threads", count, folder) for count in (3000, 30_000)]
    receives = [record(program, "receives", count, folder) for count in (3000, 30_000)]
    for label, runs, commands in [
        ("0.96 million calls", calls, ["report"]),
        ("3,000 short threads a rank", threads, ["report", "merge", "memory"]),
        ("3,000 open wildcard receives", receives, ["status", "report"]),
    ]:
        for command in commands:
            for name, prof in profs.items():
                repeats = 3 if prof == PROF else 1
                small, large = (
                    medians([[*ONE_CORE, prof, command, str(run)]], run, repeats)[0].seconds
                    for run in runs
                )
                cells = f"{small:.2f}", f"{large:.2f}", f"{large / small:.1f}"
                print_row(label, f"`{command}`", name, *cells)


def print_at_scale(name: str, launcher: list[str], prof: str, run: Path, *labels: str) -> None:
    report = cost([*launcher, prof, "report", str(run)], run)
    cells = [f"{report.seconds:.0f}", f"{report.peak_mib:.0f}", "", "", ""]
    if (prof, launcher) == (PROF, TWO_CORES):
        again = cost([*launcher, prof, "report", str(run)], run, cached=True)
        merge = cost([*launcher, prof, "merge", str(run)], run)
        cells[2:] = f"{again.seconds:.1f}", f"{merge.seconds:.0f}", f"{merge.peak_mib:.0f}"
    print_row(*labels, name, *cells)


def print_scale(profs: dict[str, str]) -> None:
    print_heading(
        "Simulated halo exchanges, with 1,024 file descriptors",
        *("Ranks", "Calls, M", "Clocks", "Build"),
        *("Report, s", "Report, MiB", "Again, s", "Merge, s", "Merge, MiB"),
    )
    readers = [(f"{name}, 2 cores", TWO_CORES, prof) for name, prof in profs.items()]
    others = [("this, 1 core", ONE_CORE, PROF), ("this, 2 processes", mpirun(MPI), PROF)]
    for ranks, steps, options, own_readers in [
        (4096, 2450, [], readers + others),
        (4096, 2450, ["drift"], readers),
        (16384, 61, [], readers),
    ]:
        with tempfile.TemporaryDirectory() as folder:
            run = simulate(folder, ranks, steps, *options)
            millions = f"{ranks * steps * CALLS_A_STEP / 1e6:.0f}"
            clocks = str(ranks // 64 if options else 1)
            for name, launcher, prof in own_readers:
                print_at_scale(name, launcher, prof, run, f"{ranks:,}", millions, clocks)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench reading", description=__doc__)
    parser.add_argument(
        "--scale", action="store_true", help="thousands of ranks instead; it takes ten minutes"
    )
    parser.add_argument("--against", metavar="PROF", help="also measure another build of prof")
    arguments = parser.parse_args()
    profs = ({"other": arguments.against} if arguments.against else {}) | {"this": PROF}
    if arguments.scale:
        print_scale(profs)
        return
    with tempfile.TemporaryDirectory() as folder:
        print_beside_otf2(profs, build("overhead", MPI, folder))
        run = simulate(folder, 64, 15_000)
        print_two_cores(profs, run)
        print_analysed(profs, run)
    with tempfile.TemporaryDirectory() as folder:
        print_growth(profs, folder)


if __name__ == "__main__":
    main()
