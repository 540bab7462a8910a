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
WORKLOADS = {
    "ping-pong": "Ping-pong",
    "nonblocking": "Irecv/Isend/Waitall",
    "allreduce": "Allreduce",
    "iprobe": "Failed Iprobe",
    "test": "Failed Test",
    "new-tags": "Ping-pong, no tag repeats",
}
ROUNDS = 100


@dataclass(frozen=True)
class Sample:
    added_ns: float
    bare_ns: float
    calls: int
    peak_kib: int
    disk_bytes: int


def build(source: str, mpi: str, folder: str) -> Path:
    program = Path(folder) / f"{source}-{mpi}"
    command = [
        f"mpicc.{mpi}",
        "-O2",
        "-w",
        "-pthread",
        str(HERE / f"{source}.c"),
        "-o",
        str(program),
    ]
    subprocess.run(command, check=True)
    return program


ENVIRONMENT = os.environ | {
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


def launch(program: Path, mpi: str, tool: str, arguments: list[str]) -> Sample:
    with tempfile.TemporaryDirectory() as folder:
        command = [*under(tool, mpi), str(program), *arguments]
        printed = run_ranks(mpi, command, folder, 1 if "threads" in arguments else 2)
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


def spread(samples: list[Sample]) -> str:
    values = [sample.added_ns for sample in samples]
    return f"{added_ns(samples):.0f} ({min(values):.0f} to {max(values):.0f})"


def bytes_a_call(samples: list[Sample]) -> str:
    return f"{statistics.median(s.disk_bytes / (2 * s.calls) for s in samples):.1f}"


def print_times(program: Path, mpi: str, launches: int, level: list[str]) -> None:
    print_heading(
        f"{mpi}: added ns a call, median (range) of {launches} launches; bytes a call on disk",
        *("Workload", "Bare call", "No tool", "Floor", "libprof", "EZTrace"),
        *("libprof/EZTrace", "libprof/floor", "Bytes, libprof", "Bytes, EZTrace"),
    )
    for workload, label in WORKLOADS.items():
        samples: dict[str, list[Sample]] = defaultdict(list)
        for _ in range(launches):
            samples["floor"].append(launch(program, mpi, "none", ["floor", str(ROUNDS)]))
            for tool in ("none", "libprof", "eztrace"):
                samples[tool].append(launch(program, mpi, tool, [workload, str(ROUNDS), *level]))
        ours = added_ns(samples["libprof"])
        print_row(
            label,
            f"{statistics.median(sample.bare_ns for sample in samples['none']):.0f}",
            f"{added_ns(samples['none']):.0f}",
            f"{added_ns(samples['floor']):.0f}",
            spread(samples["libprof"]),
            spread(samples["eztrace"]),
            f"{ours / added_ns(samples['eztrace']):.2f}",
            f"{ours / added_ns(samples['floor']):.1f}",
            bytes_a_call(samples["libprof"]),
            bytes_a_call(samples["eztrace"]),
        )


def print_other_callers(program: Path, mpi: str, launches: int) -> None:
    def added(workload: str, mode: str) -> float:
        turns = [
            [
                launch(program, mpi, tool, [workload, str(ROUNDS), mode])
                for tool in ("libprof", "none")
            ]
            for _ in range(launches)
        ]
        return statistics.median(ours.added_ns - bare.added_ns for ours, bare in turns)

    print_heading(
        f"{mpi}: added ns a call, and that over the floor",
        "Workload",
        "From Fortran",
        "From 2 threads at once",
    )
    for workload in list(WORKLOADS)[:-1]:
        floor = added_ns([launch(program, mpi, "none", ["floor", str(ROUNDS)]) for _ in range(3)])
        # A blocking send to oneself need not return.
        modes = ["fortran"] if workload == "ping-pong" else ["fortran", "threads"]
        cells = [f"{ns:.0f} ({ns / floor:.1f})" for ns in (added(workload, mode) for mode in modes)]
        print_row(WORKLOADS[workload], *(cells + ["-"])[:2])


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
    for workload, calls_a_round in ("nonblocking", 6000), ("new-tags", 4000):
        cases = [("libprof", ROUNDS), ("libprof", 50_000_000 // calls_a_round), ("eztrace", ROUNDS)]
        bare = peak_mib("none", workload, ROUNDS)
        added = [peak_mib(tool, workload, rounds) - bare for tool, rounds in cases]
        print_row(WORKLOADS[workload], *(f"{mib:.1f}" for mib in added))


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--mpi", choices=["openmpi", "mpich"], help="only this MPI")
    parser.add_argument("--launches", type=int, default=7, help="of each tool and workload")
    parser.add_argument("--multiple", action="store_true", help="ask for MPI_THREAD_MULTIPLE")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for mpi in [options.mpi] if options.mpi else ["openmpi", "mpich"]:
            program = build("overhead", mpi, folder)
            print_times(program, mpi, options.launches, ["multiple"] if options.multiple else [])
            print_other_callers(program, mpi, options.launches)
            print_memory(program, mpi)


if __name__ == "__main__":
    main()
