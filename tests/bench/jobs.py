"""Measures what libprof costs a whole job: its start and end, its pauses, and hpcc."""

from __future__ import annotations

import argparse
import re
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from overhead import ENVIRONMENT, build, mpirun, print_heading, print_row, run_ranks, under

TOOLS = ["none", "libprof", "eztrace"]
HPCC_INPUT = Path("/usr/share/doc/hpcc/examples/_hpccinf.txt")


def run_job(mpi: str, tool: str, command: list[str], ranks: int) -> tuple[float, float]:
    """Its seconds, and those that hpcc says its two RandomAccess tests took."""
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "hpccinf.txt").write_text(hpcc_input())
        (output := Path(folder) / "hpccoutf.txt").touch()
        begin = time.perf_counter()
        launch = [*mpirun(mpi, ranks), *under(tool, mpi), *command]
        subprocess.run(launch, cwd=folder, env=ENVIRONMENT, capture_output=True, check=True)
        seconds = time.perf_counter() - begin
        parts = re.findall(r"^MPIRandomAccess(?:_LCG)?_time=(.*)", output.read_text(), re.M)
        return seconds, sum(map(float, parts))


def hpcc_input() -> str:
    """The package's example, on a grid of 1 by 2."""
    lines = HPCC_INPUT.read_text().splitlines()
    return "".join(f"{'1 Ps' if line.endswith(' Ps') else line}\n" for line in lines)


def turns(mpi: str, command: list[str], launches: int, ranks: int) -> list[list[float]]:
    return [[run_job(mpi, tool, command, ranks)[0] for tool in TOOLS] for _ in range(launches)]


def print_start(folder: str, launches: int) -> None:
    print_heading(
        "An empty job of one rank, in ms",
        "MPI",
        "Bare",
        "libprof adds",
        "EZTrace adds",
        "libprof/EZTrace",
    )
    for mpi in "openmpi", "mpich":
        times = turns(mpi, [str(build("empty", mpi, folder))], 3 * launches, ranks=1)
        bare = statistics.median(turn[0] for turn in times)
        ours, theirs = (statistics.median(turn[at] - turn[0] for turn in times) for at in (1, 2))
        print_row(
            mpi,
            *(f"{1000 * seconds:.1f}" for seconds in (bare, ours, theirs)),
            f"{ours / theirs:.2f}",
        )


def print_pauses(folder: str) -> None:
    program = str(build("pauses", "openmpi", folder))
    print_heading("The slowest of 10 million calls, in µs", "Tool", "99.99%", "99.999%", "Longest")
    for tool in TOOLS[:2]:
        samples = [run_ranks("openmpi", [*under(tool, ""), program], folder, 1) for _ in range(3)]
        print_row(
            tool,
            *(f"{statistics.median(s[key] for s in samples) / 1000:.0f}" for key in samples[0]),
        )


def print_hpcc(launches: int) -> None:
    jobs = [[run_job("openmpi", tool, ["hpcc"], 2) for tool in TOOLS] for _ in range(3 * launches)]
    print_heading("hpcc on 2 ranks", "Part", "Bare, s", "libprof/bare", "EZTrace/bare")
    for part, label in enumerate(["All of it", "RandomAccess"]):
        times = [[job[part] for job in turn] for turn in jobs]
        bare = statistics.median(turn[0] for turn in times)
        ratios = (statistics.median(turn[at] / turn[0] for turn in times) for at in (1, 2))
        print_row(label, *(f"{value:.2f}" for value in (bare, *ratios)))


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench jobs", description=__doc__)
    parser.add_argument("--launches", type=int, default=7, help="of each job, for its median")
    launches = parser.parse_args().launches
    with tempfile.TemporaryDirectory() as folder:
        print_start(folder, launches)
        print_pauses(folder)
        print_hpcc(launches)


if __name__ == "__main__":
    main()
