"""Measures what libprof adds to a step of DDP on Gloo.

Jobs with and without it are alive together and take turns of a fraction of a second, so that the
machine's drift is the same for all. Those whose turn it is not are stopped, with libprof's threads.
"""

from __future__ import annotations

import argparse
import os
import signal
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, NamedTuple

from overhead import LIBRARY, print_heading, print_row

if TYPE_CHECKING:
    from collections.abc import Iterator

# It prints the mean of a turn's steps for each line that rank 0 reads.
JOB = """
import os, sys, time, torch, torch.distributed as dist
width, steps, ranks = map(int, sys.argv[1:])
torch.set_num_threads(1)
rank = int(ranks == 2 and os.fork() == 0)
dist.init_process_group("gloo", store=dist.FileStore("store"), rank=rank, world_size=ranks)
layers = [part for _ in range(8) for part in (torch.nn.Linear(width, width), torch.nn.ReLU())]
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(*layers))
optimizer = torch.optim.SGD(model.parameters(), 0.01)
loader = torch.utils.data.DataLoader(torch.randn(steps, 3 * width, width), batch_size=None)
while rank == 1 or sys.stdin.readline():
    dist.barrier()
    begin = time.perf_counter()
    for batch in loader:
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()
    if rank == 0:
        print((time.perf_counter() - begin) / steps, flush=True)
"""
PRELOAD = {"LD_PRELOAD": str(LIBRARY), "LIBPROF_LOG": "warn"}
VARIANTS = {
    "bare": {},
    "bare again": {},
    "libprof": PRELOAD,
    "--sample 0": PRELOAD | {"LIBPROF_SAMPLE": "0"},
    "--torch ops": PRELOAD | {"LIBPROF_TORCH": "ops"},
}


class Shape(NamedTuple):
    width: int
    steps: int
    ranks: int


def turn(job: subprocess.Popen[str]) -> float:
    assert job.stdin and job.stdout
    os.killpg(job.pid, signal.SIGCONT)
    print(file=job.stdin, flush=True)
    seconds = float(job.stdout.readline())
    os.killpg(job.pid, signal.SIGSTOP)
    return seconds


@contextmanager
def start(shape: Shape, variables: dict[str, str]) -> Iterator[subprocess.Popen[str]]:
    with tempfile.TemporaryDirectory() as folder:
        job = subprocess.Popen(
            [sys.executable, "-c", JOB, *map(str, shape)],
            cwd=folder,
            env={**os.environ, "GLOO_SOCKET_IFNAME": "lo", **variables},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        try:
            turn(job)
            yield job
        finally:
            os.killpg(job.pid, signal.SIGKILL)
            job.wait()


def launch(shape: Shape, turns: int) -> list[list[float]]:
    """The times of each round of turns, in the order of VARIANTS."""
    with ExitStack() as stack:
        jobs = [stack.enter_context(start(shape, own)) for own in VARIANTS.values()]
        return [[turn(job) for job in jobs] for _ in range(turns)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench training", description=__doc__)
    parser.add_argument("--launches", type=int, default=4, help="of each job")
    parser.add_argument("--turns", type=int, default=25, help="of each launch")
    parser.add_argument("--width", type=int, default=200, help="of the layers, for 20 ms a step")
    options = parser.parse_args()
    names = list(VARIANTS)[1:]
    print_heading("What is added to a step of DDP", "Ranks", "Bare step", *names)
    # A narrow model on one rank makes the same calls, so what they cost stands out of the noise.
    for shape in Shape(options.width, 10, 2), Shape(4, 50, 1):
        rounds = [times for _ in range(options.launches) for times in launch(shape, options.turns)]
        bare = statistics.median(times[0] for times in rounds)
        added = [
            statistics.median(times[at] - times[0] for times in rounds)
            for at in range(1, len(VARIANTS))
        ]
        cells = (f"{1e6 * seconds:+.0f} µs ({seconds / bare:+.1%})" for seconds in added)
        print_row(str(shape.ranks), f"{1000 * bare:.1f} ms", *cells)


if __name__ == "__main__":
    main()
