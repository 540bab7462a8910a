"""Unmodified DDP on NCCL, where rank 1 has a slow dataset. Two ranks share the GPU."""

import json
import os
import time

import torch
import torch.distributed as dist
from torch_training import DEVICE

STEPS = 40

rank, size = int(os.environ["PMI_RANK"]), int(os.environ["PMI_SIZE"])
# NCCL refuses two ranks on one GPU, unless it takes them for two hosts.
os.environ["NCCL_HOSTID"] = f"rank{rank}"


class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return STEPS

    def __getitem__(self, index):
        time.sleep(0.05 * rank)
        return torch.ones(256)


store = dist.FileStore("store", size)
backend = "nccl" if DEVICE == "cuda" else "gloo"
dist.init_process_group(backend, store=store, rank=rank, world_size=size)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(256, 256, device=DEVICE))
optimizer = torch.optim.SGD(model.parameters(), 0.01)
for batch in torch.utils.data.DataLoader(Samples()):
    loss = model(batch.to(DEVICE)).square().mean()
    loss.backward()
    optimizer.step()
    loss.item()
dist.destroy_process_group()
if rank == 0:
    print(json.dumps({"steps": STEPS}))
