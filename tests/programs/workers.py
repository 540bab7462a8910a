"""Two ranks that name themselves, as under mp.spawn, and start workers."""

import multiprocessing
import os
import signal
import sys

import nvtx

METHOD, CASE = sys.argv[1:]


def run(method, target, arguments):
    processes = [
        multiprocessing.get_context(method).Process(target=target, args=(a,)) for a in arguments
    ]
    for process in processes:
        process.start()
    for process in processes:
        process.join()


def load(worker):
    with nvtx.annotate("load"):
        if CASE == "killed" and worker == 0:
            os.kill(os.getpid(), signal.SIGKILL)


def train(rank):
    os.environ.update(RANK=str(rank), WORLD_SIZE="2", MASTER_ADDR="localhost", MASTER_PORT="1")
    if CASE != "workers_first":
        nvtx.mark("start")
    run(METHOD, load, range(2))
    nvtx.mark("end")


if __name__ == "__main__":
    run("spawn", train, range(2))
