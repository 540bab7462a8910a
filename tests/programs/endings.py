"""One of two ranks without MPI, each with a forked worker. Rank 1 ends as the argument says."""

import multiprocessing
import os
import signal
import sys
import time
from pathlib import Path

import nvtx

CASE = sys.argv[1]


def work(ready, stop):
    nvtx.mark("worker")
    ready.set()
    stop.wait()


nvtx.mark("rank")
context = multiprocessing.get_context("fork")
ready, stop = context.Event(), context.Event()
worker = context.Process(target=work, args=(ready, stop))
worker.start()
ready.wait()
if os.environ["RANK"] == "1":
    if CASE == "hang":
        Path("hanging").touch()
        time.sleep(600)
    if CASE.startswith("SIG"):
        os.killpg(0, getattr(signal, CASE))
stop.set()
worker.join()
if os.environ["RANK"] == "1" and CASE == "exception":
    raise RuntimeError
