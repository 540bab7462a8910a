"""The steps that PyTorch's hooks would record on a GPU, on the doubles in the given folder.

Another thread launches the backward pass and its all-reduce, a watchdog polls, and rank 1 waits for
its data. PyTorch is bound to a real CUPTI, so JAX is the framework that is loaded here.
"""

import ctypes
import os
import sys
import threading
import time

import jax  # noqa: F401
import nvtx


class Kernel(ctypes.Structure):
    _fields_ = [("name", ctypes.c_char_p), ("ns", ctypes.c_uint64), ("rest", ctypes.c_void_p * 2)]


class UniqueId(ctypes.Structure):
    _fields_ = [("internal", ctypes.c_char * 128)]


def launch(kernel):
    cuda.cuLaunchKernel(ctypes.byref(kernel), 1, 1, 1, 1, 1, 1, 0, None, None, None)


def phase(name):
    return nvtx.annotate(name, domain="libprof")


def backward():
    launch(gradient)
    nccl.ncclAllReduce(None, None, ctypes.c_size_t(256), 7, 0, communicator, None)


def watch():
    event = ctypes.c_void_p()
    cuda.cuEventCreate(ctypes.byref(event), 0)
    while not is_done.wait(0.02):
        cuda.cuEventQuery(event)


rank = int(os.environ["RANK"])
cuda, nccl = (ctypes.CDLL(f"{sys.argv[1]}/{name}") for name in ("libcuda.so.1", "libnccl.so.2"))
cuda.cuInit(0)
communicator = ctypes.c_void_p()
nccl.ncclCommInitRank(ctypes.byref(communicator), 2, UniqueId(b"meeting"), rank)
layer, gradient = Kernel(b"layer", 1_000_000), Kernel(b"gradient", 2_000_000)
backward()
cuda.cuCtxSynchronize()
is_done = threading.Event()
threading.Thread(target=watch).start()
for _ in range(40):
    with phase("training step"):
        with phase("data loading"):
            time.sleep(0.04 * rank)
        with phase("forward pass"):
            launch(layer)
        with phase("backward pass"):
            thread = threading.Thread(target=backward)
            thread.start()
            thread.join()
        cuda.cuCtxSynchronize()
is_done.set()
