"""A rank whose child processes hold known amounts of memory, as a loader's workers do."""

import mmap
import multiprocessing
import sys
import time

import nvtx

MIB = 1 << 20
METHOD, CASE = sys.argv[1:]
STEPS = 80


def start(target, *arguments, count=2):
    context = multiprocessing.get_context(METHOD)
    workers = [context.Process(target=target, args=arguments) for _ in range(count)]
    for worker in workers:
        worker.start()
    return workers


def join(workers):
    for worker in workers:
        worker.join()
        assert worker.exitcode == 0


def grow(steps, mib):
    kept = []
    for _ in range(steps):
        kept.append(b"x" * (mib * MIB))
        time.sleep(0.05)


def delegate():
    join(start(grow, STEPS, 1, count=1))


def copy_on_write(data):
    for step in range(STEPS):
        part = len(data) // STEPS
        data[step * part : (step + 1) * part] = b"y" * part
        time.sleep(0.05)


def read(shared):
    assert sum(shared[::4096])
    grow(STEPS, 0)


def burn():
    while time.process_time() < 0.5:
        pass


def grow_with_a_trace():
    nvtx.mark("worker")
    burn()
    grow(STEPS, 1)


if __name__ == "__main__":
    nvtx.mark("rank")
    data = bytearray(b"x") * ((20 if CASE == "copies" else 200) * MIB)
    if CASE == "leak":
        join(start(grow, STEPS, 1))
    elif CASE == "grandchildren":
        join(start(delegate))
    elif CASE == "copies":
        join(start(copy_on_write, data))
    elif CASE == "own_leak":
        workers = start(grow, STEPS, 0)
        grow(STEPS, 1)
        join(workers)
    elif CASE == "shared":
        shared = mmap.mmap(-1, len(data))
        shared.write(data)
        join(start(read, shared))
    elif CASE == "epochs":
        for _ in range(8):
            join(start(grow, 10, 4))
    elif CASE == "busy":
        join(start(burn) + start(burn))
    elif CASE == "traced":
        join(start(grow_with_a_trace))
