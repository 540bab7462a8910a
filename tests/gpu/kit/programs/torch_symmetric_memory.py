"""Barriers on symmetric memory, in a group of one rank."""

import json

import torch
import torch.distributed as dist
import torch.distributed._symmetric_memory as symmetric
from torch_training import DEVICE

backend = "nccl" if DEVICE == "cuda" else "gloo"
dist.init_process_group(backend, store=dist.HashStore(), rank=0, world_size=1)
try:
    memory = symmetric.rendezvous(symmetric.empty(1024, device=DEVICE), dist.group.WORLD)
except RuntimeError as error:
    print(json.dumps({"unsupported": str(error).splitlines()[0]}))
else:
    for _ in range(5):
        memory.barrier()
    torch.cuda.synchronize()
dist.destroy_process_group()
