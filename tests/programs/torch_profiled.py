"""Profiles itself twice with torch.profiler. Each `inner` lies in an NVTX range `outer`."""

import time

import nvtx
import torch
import torch.distributed as dist

dist.init_process_group("gloo")
rank = dist.get_rank()
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 64))


def train():
    for _ in range(3):
        with nvtx.annotate("outer"), torch.profiler.record_function(f"inner {rank}"):
            with nvtx.annotate("innermost"):
                time.sleep(0.002)
            model(torch.ones(8, 64)).sum().backward()


handler = torch.profiler.tensorboard_trace_handler("board", use_gzip=True)
with torch.profiler.profile(on_trace_ready=handler, with_stack=True, record_shapes=True):
    train()
with torch.profiler.profile() as profile:
    train()
profile.export_chrome_trace(f"rank{rank}.json")
dist.destroy_process_group()
