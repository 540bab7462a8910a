"""Rank 1 is late, in plain Python or in its garbage collector. It needs no package."""

import copy
import ctypes
import gc
import os
import sys
import threading
import time

ctypes.CDLL("libmpich.so.12", ctypes.RTLD_GLOBAL)
mpi = ctypes.CDLL(None)
WORLD = 0x44000000


def größer():
    until = time.thread_time() + 0.03
    while time.thread_time() < until:
        total = sum(i * i for i in range(20000))  # sum
    return total


def collect():
    until = time.thread_time() + 0.03
    while time.thread_time() < until:
        gc.collect()


def duplicate():
    until = time.thread_time() + 0.03
    while time.thread_time() < until:
        copy.deepcopy([[[at]] for at in range(100)])


def loss():
    größer()


def train():
    loss()


def evaluate():
    loss()
    loss()


def wait():
    threading.Event().wait()  # wait


def through_c():
    ctypes.CFUNCTYPE(None)(größer)()


kept = [[] for _ in range(100000)]
mpi.MPI_Init(None, None)
for _ in range(20):
    threading.Thread(target=wait, daemon=True).start()
late = {
    "compute": größer,
    "gc": collect,
    "wait": wait,
    "callback": through_c,
    "library": duplicate,
    "evaluation": evaluate,
}[sys.argv[1]]
for _ in range(20):
    if late is evaluate:
        train()
    if os.environ["PMI_RANK"] == "1":
        late()  # late
    mpi.MPI_Barrier(WORLD)
mpi.MPI_Finalize()
