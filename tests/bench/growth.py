"""Prints whether libprof's cost grows with the requests that are open, or have been."""

from __future__ import annotations

import argparse
import statistics
import tempfile

from overhead import build, print_heading, print_row, run_ranks, under

COUNTS = (2_500, 10_000, 40_000)
LAUNCHES = 3


def seconds(mpi: str, command: list[str], folder: str) -> dict[str, float]:
    launches = [run_ranks(mpi, command, folder, 1) for _ in range(LAUNCHES)]
    steps = [step for step in launches[0] if step != "count"]
    return {step: statistics.median(launch[step] for launch in launches) for step in steps}


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    title = "Time under libprof, over the time without:"
    print_heading(title, "Step", "MPI", *(f"{count:,} requests" for count in COUNTS))
    for mpi in "openmpi", "mpich":
        with tempfile.TemporaryDirectory() as folder:
            program = str(build("open_things", mpi, folder))
            ratios: dict[str, list[str]] = {}
            for count in COUNTS:
                bare = seconds(mpi, [program, str(count)], folder)
                traced = seconds(mpi, [*under("libprof", mpi), program, str(count)], folder)
                for step in bare:
                    ratios.setdefault(step, []).append(f"{traced[step] / bare[step]:.1f}")
        for step, cells in ratios.items():
            print_row(step, mpi, *cells)


if __name__ == "__main__":
    main()
