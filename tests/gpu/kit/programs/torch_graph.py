"""A step of DDP in one CUDA graph, with a second group for the loss. Two ranks share the GPU."""

import contextlib
import json
import os

import torch
import torch.distributed as dist
from torch_training import DEVICE

WARM_UPS, REPLAYS = 11, 20
ON_GPU = DEVICE == "cuda"

rank, size = int(os.environ["PMI_RANK"]), int(os.environ["PMI_SIZE"])
# NCCL refuses two ranks on one GPU, unless it takes them for two hosts.
os.environ |= {"NCCL_HOSTID": f"rank{rank}", "TORCH_NCCL_ASYNC_ERROR_HANDLING": "0"}
store = dist.FileStore("store", size)
dist.init_process_group("nccl" if ON_GPU else "gloo", store=store, rank=rank, world_size=size)
others = dist.new_group()
inputs = torch.ones(8, 256, device=DEVICE)
losses = torch.zeros(512, device=DEVICE)


def step():
    loss = model(inputs).square().mean()
    loss.backward()
    dist.all_reduce(losses.copy_(loss.detach()), group=others, async_op=True).wait()


# PyTorch wants DDP made on a side stream, and 11 steps there before a capture.
side = torch.cuda.Stream() if ON_GPU else None
if ON_GPU:
    torch.cuda.synchronize()
with torch.cuda.stream(side) if ON_GPU else contextlib.nullcontext():
    model = torch.nn.parallel.DistributedDataParallel(
        torch.nn.Linear(256, 256, bias=False, device=DEVICE)
    )
    for _ in range(WARM_UPS):
        step()
if ON_GPU:
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    for _ in range(REPLAYS):
        graph.replay()
    torch.cuda.synchronize()
    graph.reset()  # The communicators' end would wait for it.
dist.destroy_process_group()
if rank == 0:
    told = {"steps": WARM_UPS + REPLAYS, "gradient_bytes": 4 * 256**2, "loss_bytes": losses.nbytes}
    print(json.dumps(told))
