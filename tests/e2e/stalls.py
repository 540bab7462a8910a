"""For tests that hold a real run against the times that its program planted.

A virtual machine can stall a rank for longer than the planted delay, and the report then rightly
names the stall. So a sentinel on each core measures how late it is woken. A daemon that shares a
rank's core changes its times too, but delays no sentinel, so the CPU time of such bystanders is
measured as well. A failed assertion earns a further try, which pytest's summary lists, only if one
of the two disturbed a job of the test. A command that crashes, or ends with the wrong status, never
earns one.

Run as a script, this is the sentinel.
"""

import contextlib
import os
import subprocess
import sys
import time
from typing import NamedTuple

import psutil
import pytest

PERIOD_S = 0.002
# The shortest planted delay is 10 ms. A sentinel that only waits for a rank's core is woken sooner.
STALL_S = 0.008
# What bystanders must take during a job: several of the kernel's ticks, and as much of the cores'
# time as the tests' tightest tolerance.
BYSTANDERS_S = 0.05
BYSTANDERS_SHARE = 0.03

true_times = pytest.mark.true_times
# When the jobs ran on which the current test rests.
job_spans = []
# While there are sentinels: the other processes that were there before them, so none of a job's.
bystanders = []


class Span(NamedTuple):
    begin: float
    end: float
    bystanders_s: float = 0

    def is_crowded(self):
        cores_s = (self.end - self.begin) * len(os.sched_getaffinity(0))
        return self.bystanders_s >= max(BYSTANDERS_S, BYSTANDERS_SHARE * cores_s)


def bystanders_cpu_s():
    times = {}
    for process in bystanders:
        with contextlib.suppress(psutil.Error):
            times[process.pid] = sum(process.cpu_times()[:2])
    return times


def begin_span():
    """Returns a function that gives the span from now until it is called."""
    before, began = bystanders_cpu_s(), time.monotonic()

    def end_span():
        ended, after = time.monotonic(), bystanders_cpu_s()
        return Span(began, ended, sum(after[pid] - before[pid] for pid in before.keys() & after))

    return end_span


class Stalled(Exception):
    pass


class Sentinels:
    def __init__(self):
        self.stalls = []
        bystanders[:] = [process for process in psutil.process_iter() if process.pid != os.getpid()]
        self.processes = [
            subprocess.Popen([sys.executable, __file__, str(core)], stdout=subprocess.PIPE)
            for core in os.sched_getaffinity(0)
        ]
        for process in self.processes:
            process.stdout.readline()
            os.set_blocking(process.stdout.fileno(), False)

    def longest_stall_s(self, spans):
        for process in self.processes:
            lines = (process.stdout.read() or b"").splitlines()
            self.stalls += [tuple(map(float, line.split())) for line in lines]
        overlaps = [min(b, d) - max(a, c) for a, b in self.stalls for c, d, _ in spans]
        return max([0, *overlaps])

    @contextlib.contextmanager
    def excusing(self, spans):
        """Turns a failed assertion into Stalled, if one of `spans` was disturbed."""
        try:
            yield
        except AssertionError as failure:
            if (stall_s := self.longest_stall_s(spans)) >= STALL_S:
                raise Stalled(f"the machine stalled for {stall_s * 1000:.0f} ms") from failure
            if taken_s := sum(span.bystanders_s for span in spans if span.is_crowded()):
                raise Stalled(f"other processes took {taken_s * 1000:.0f} ms of CPU") from failure
            raise

    def close(self):
        bystanders.clear()
        for process in self.processes:
            process.kill()
            process.communicate()


def shared_recording(record):
    """A fixture that a module's tests share, but for a test's further tries, which share others."""
    by_try = {}

    @pytest.fixture(name=record.__name__)
    def fixture(request, tmp_path_factory):
        attempt = getattr(request.node, "execution_count", 1)
        if attempt in by_try:
            job_spans.extend(by_try[attempt][1])
        else:
            by_try[attempt] = record(tmp_path_factory.mktemp(record.__name__)), list(job_spans)
        return by_try[attempt][0]

    return fixture


def watch(core):
    os.sched_setaffinity(0, {core})
    with contextlib.suppress(PermissionError):
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
    parent = os.getppid()
    woken = time.monotonic()  # Before it says that it is ready, since a stall may follow at once.
    print(flush=True)
    while os.getppid() == parent:
        due = woken + PERIOD_S
        time.sleep(PERIOD_S)
        if (woken := time.monotonic()) - due >= STALL_S:
            print(due, woken, flush=True)


if __name__ == "__main__":
    watch(int(sys.argv[1]))
