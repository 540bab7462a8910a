"""Kernels in nested ranges and on another thread, and then a trace of torch.profiler's own."""

import threading

import torch
from torch_training import DEVICE

values = torch.ones(1024, device=DEVICE)


def launch(times):
    for _ in range(times):
        values.sin_()


def launch_aside():
    with torch.cuda.nvtx.range("on another thread"):
        launch(5)


launch(1)
with torch.cuda.nvtx.range("outer"):
    launch(20)
    with torch.cuda.nvtx.range("inner"):
        launch(10)
    thread = threading.Thread(target=launch_aside)
    thread.start()
    thread.join()
values.sum().item()
with torch.profiler.profile() as profile:
    values.cos_().sum().item()
profile.export_chrome_trace("trace.json")
