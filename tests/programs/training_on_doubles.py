"""Real PyTorch's steps, with the work that they would give a GPU given to the doubles.

As on a GPU, another thread launches the backward pass and its all-reduce, and a watchdog polls.
The doubles' folder is the argument. Rank 1 has a slow dataset.
"""

import ctypes
import os
import sys
import threading
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch.testing._internal.distributed.fake_pg import FakeStore
from training import DELAY, layers, train


class Kernel(ctypes.Structure):
    _fields_ = [("name", ctypes.c_char_p), ("ns", ctypes.c_uint64), ("rest", ctypes.c_void_p * 2)]


class UniqueId(ctypes.Structure):
    _fields_ = [("internal", ctypes.c_char * 128)]


def launch(kernel):
    cuda.cuLaunchKernel(ctypes.byref(kernel), 1, 1, 1, 1, 1, 1, 0, None, None, None)


def on_device_thread():
    Path(f"/proc/self/task/{threading.get_native_id()}/comm").write_text("pt_autograd_0")
    launch(gradient)
    dist.all_reduce(torch.ones(256))
    nccl.ncclAllReduce(None, None, ctypes.c_size_t(256), 7, 0, communicator, None)


def in_backward(_):
    thread = threading.Thread(target=on_device_thread)
    thread.start()
    thread.join()


def in_forward(module, inputs, output):
    launch(layer)
    output.register_hook(in_backward)


def watch():
    event = ctypes.c_void_p()
    cuda.cuEventCreate(ctypes.byref(event), 0)
    while not is_done.wait(0.02):
        cuda.cuEventQuery(event)


rank = int(os.environ["RANK"])
torch.set_num_threads(1)
torch.ones(1, requires_grad=True).backward()  # Autograd looks for real GPUs once.
dist.init_process_group("fake", store=FakeStore(), rank=rank, world_size=2)
cuda, nccl = (ctypes.CDLL(f"{sys.argv[1]}/{name}") for name in ("libcuda.so.1", "libnccl.so.2"))
cuda.cuInit(0)
communicator = ctypes.c_void_p()
nccl.ncclCommInitRank(ctypes.byref(communicator), 2, UniqueId(b"meeting"), rank)
layer, gradient = Kernel(b"layer", 1_000_000), Kernel(b"gradient", 2_000_000)
nccl.ncclAllReduce(None, None, ctypes.c_size_t(1), 7, 0, communicator, None)
cuda.cuCtxSynchronize()
is_done = threading.Event()
threading.Thread(target=watch).start()
model = layers()
model.register_forward_hook(in_forward)
train(model, DELAY * rank, lambda step: cuda.cuCtxSynchronize())
is_done.set()
dist.destroy_process_group()
