"""Prints what libprof adds to an MPI call, beside EZTrace and beside the floor."""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
LIBRARY = HERE.parents[1] / "build" / "lib" / "libprof.so"
ROUNDS = 100
CALLS_IN_ROUND = 4000


@dataclass(frozen=True)
class Pattern:
    label: str
    workload: str
    target: float  # Times the floor.
    mode: str = ""


PATTERNS = [
    Pattern("Ping-pong", "ping-pong", 1.5),
    Pattern("Ping-pong, Fortran", "ping-pong", 1.5, "fortran"),
    Pattern("Allreduce", "allreduce", 1.5),
    Pattern("Allreduce, Fortran", "allreduce", 1.5, "fortran"),
    Pattern("Irecv/Isend/Waitall", "nonblocking", 1.5),
    Pattern("Irecv/Isend/Waitall, Fortran", "nonblocking", 1.5, "fortran"),
    Pattern("Irecv/Isend/Waitall, 2 threads", "nonblocking", 2, "threads"),
    Pattern("Rising tags, random sizes", "new-tags", 2.5),
    Pattern("Random tags and sizes", "random-tags", 2.5),
    Pattern("Sendrecv", "sendrecv", 2),
    Pattern("Persistent requests", "persistent", 2),
    Pattern("Waitall of 52", "halo", 2),
    Pattern("Short receives", "short", 2),
    Pattern("Iallreduce/Wait", "iallreduce", 2),
    Pattern("Alltoallv, random sizes", "alltoallv", 2),
    Pattern("A datatype freed each step", "freed-type", 2),
    Pattern("Failed Iprobe", "iprobe", 0.5),
    Pattern("Failed Test", "test", 0.5),
    Pattern("Failed Test, Fortran", "test", 0.5, "fortran"),
    Pattern("Failed Testany", "testany", 0.5),
]
LABELS = {pattern.workload: pattern.label for pattern in reversed(PATTERNS)}


@dataclass(frozen=True)
class Sample:
    added_ns: float
    bare_ns: float
    calls: int
    peak_kib: int
    disk_bytes: int


def build(source: str, mpi: str, folder: str, *options: str) -> Path:
    program = Path(folder) / f"{source}-{mpi}"
    command = [
        f"mpicc.{mpi}",
        "-O2",
        "-w",
        "-pthread",
        *options,
        str(HERE / f"{source}.c"),
        "-o",
        str(program),
    ]
    subprocess.run(command, check=True)
    return program


ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "LIBPROF_DIR"} | {
    "LIBPROF_LOG": "warn",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_btl": "self,vader",
    "UCX_TLS": "self,sm",
}


def mpirun(mpi: str, ranks: int = 2) -> list[str]:
    return [f"mpirun.{mpi}", "-n", str(ranks), "--bind-to", "core" if ranks == 2 else "none"]


def under(tool: str, mpi: str) -> list[str]:
    return {
        "none": [],
        "libprof": ["env", f"LD_PRELOAD={LIBRARY}"],
        "paths": ["env", f"LD_PRELOAD={LIBRARY}", "LIBPROF_STACK_DEPTH=8"],
        "eztrace": ["eztrace", "-t", mpi],
    }[tool]


def run_ranks(mpi: str, command: list[str], folder: str, ranks: int = 2) -> Any:
    """The JSON that the ranks of `command` print."""
    command = [*mpirun(mpi, ranks), *command]
    done = subprocess.run(command, cwd=folder, env=ENVIRONMENT, capture_output=True, text=True)
    lines = [line for line in done.stdout.splitlines() if line.startswith("{")]
    if not lines:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
    return json.loads(lines[0])


def launch(program: Path, mpi: str, tool: str | Path, arguments: list[str]) -> Sample:
    """A path is that of a library to preload."""
    with tempfile.TemporaryDirectory() as folder:
        ranks = 1 if "threads" in arguments else 2
        prefix = ["env", f"LD_PRELOAD={tool}"] if isinstance(tool, Path) else under(tool, mpi)
        printed = run_ranks(mpi, [*prefix, str(program), *arguments], folder, ranks)
        written = sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())
    return Sample(**printed, disk_bytes=written)


def print_row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def print_heading(title: str, *columns: str) -> None:
    print(f"\n{title}\n")
    print_row(*columns)
    print("|" + "---|" * len(columns))


def added_ns(samples: list[Sample]) -> float:
    return statistics.median(sample.added_ns for sample in samples)


def spread(samples: list[Sample], less: float) -> str:
    values = [sample.added_ns - less for sample in samples]
    return f"{statistics.median(values):.0f} ({min(values):.0f} to {max(values):.0f})"


def bytes_a_call(samples: list[Sample]) -> str:
    return f"{statistics.median(s.disk_bytes / (2 * s.calls) for s in samples):.1f}"


def print_times(program: Path, mpi: str, options: argparse.Namespace) -> None:
    least = build("least_wrapper", mpi, str(program.parent), "-shared", "-fPIC")
    tools: dict[str, str | Path] = {"Least wrapper": least, "libprof": "libprof"}
    tools |= {"Other": options.against} if options.against else {"EZTrace": "eztrace"}
    other = list(tools)[-1]
    print_heading(
        f"{mpi}: added ns a call, median (range) of {options.launches} launches; bytes a call",
        *("Pattern", "Bare call", "Floor", *tools, "libprof/floor", "Target", "Bytes"),
        f"Bytes, {other}",
    )
    for pattern in PATTERNS:
        if options.only and pattern.workload not in options.only:
            continue
        arguments = [pattern.workload, str(ROUNDS), pattern.mode or options.level]
        samples: dict[str, list[Sample]] = defaultdict(list)
        for _ in range(options.launches):
            samples["floor"].append(launch(program, mpi, "none", ["floor", str(ROUNDS)]))
            for name, tool in tools.items():
                samples[name].append(launch(program, mpi, tool, arguments))
        # What Fortran's binding itself adds to a call of C is no tool's.
        own = 0.0
        if pattern.mode == "fortran":
            own = added_ns([launch(program, mpi, "none", arguments) for _ in samples["floor"]])
        floor = added_ns(samples["floor"])
        print_row(
            pattern.label,
            f"{statistics.median(sample.bare_ns for sample in samples['libprof']) + own:.0f}",
            f"{floor:.0f}",
            "-" if pattern.mode == "fortran" else f"{added_ns(samples['Least wrapper']):.0f}",
            spread(samples["libprof"], own),
            f"{added_ns(samples[other]) - own:.0f}",
            f"{(added_ns(samples['libprof']) - own) / floor:.1f}",
            f"{pattern.target:g}",
            bytes_a_call(samples["libprof"]),
            bytes_a_call(samples[other]),
        )


def print_ranges(launches: int) -> None:
    command = [*under("libprof", ""), str(LIBRARY.parents[1] / "tests" / "range_cost")]
    with tempfile.TemporaryDirectory() as folder:
        outputs = [
            subprocess.check_output(command, cwd=folder, env=ENVIRONMENT) for _ in range(launches)
        ]
    ours, floor = map(statistics.median, zip(*(map(float, text.split()) for text in outputs)))
    print_heading("With no MPI: added ns", "Pattern", "Floor", "libprof", "libprof/floor", "Target")
    print_row("An NVTX range", f"{floor:.0f}", f"{ours:.0f}", f"{ours / floor:.1f}", "2")


def print_memory(program: Path, mpi: str) -> None:
    def peak_mib(tool: str, workload: str, rounds: int) -> float:
        samples = [
            launch(program, mpi, tool, [workload, str(rounds)])
            for _ in range(3 if rounds == ROUNDS else 1)
        ]
        return statistics.median(sample.peak_kib for sample in samples) / 1024

    print_heading(
        f"{mpi}: added peak memory of rank 0 in MiB",
        *("Workload", "libprof", "libprof, after 100 million calls", "EZTrace"),
    )
    for workload in "nonblocking", "new-tags", "halo":
        long_run = 50_000_000 // CALLS_IN_ROUND
        cases = [("libprof", ROUNDS), ("libprof", long_run), ("eztrace", ROUNDS)]
        bare = peak_mib("none", workload, ROUNDS)
        added = [peak_mib(tool, workload, rounds) - bare for tool, rounds in cases]
        print_row(LABELS[workload], *(f"{mib:.1f}" for mib in added))


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--mpi", choices=["openmpi", "mpich"], help="only this MPI")
    parser.add_argument("--launches", type=int, default=7, help="of each tool and workload")
    parser.add_argument(
        "--multiple",
        dest="level",
        action="store_const",
        const="multiple",
        default="",
        help="ask for MPI_THREAD_MULTIPLE",
    )
    parser.add_argument("--only", nargs="+", choices=list(LABELS), help="time only these")
    parser.add_argument("--against", type=Path, help="another libprof.so, in place of EZTrace")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for mpi in [options.mpi] if options.mpi else ["openmpi", "mpich"]:
            program = build("overhead", mpi, folder)
            print_times(program, mpi, options)
            if not options.only:
                print_memory(program, mpi)
    if not options.only:
        print_ranges(options.launches)


if __name__ == "__main__":
    main()
