"""Data-parallel training in which rank 1's samples are slow to read. It knows nothing of libprof.

torchrun --standalone --nproc-per-node 2 train.py [--workers N]
"""

import argparse
import time

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, Dataset

BATCH = 8
STEPS = 60


class Shard(Dataset[tuple[torch.Tensor, torch.Tensor]]):
    def __init__(self, delay_s: float) -> None:
        self.delay_s = delay_s

    def __len__(self) -> int:
        return BATCH * STEPS

    def __getitem__(self, index: int) -> tuple[torch.Tensor, torch.Tensor]:
        time.sleep(self.delay_s)  # This stands for a read from a slow disk.
        return torch.randn(128), torch.randn(1)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--workers", type=int, default=0)
    workers = parser.parse_args().workers

    dist.init_process_group("gloo")
    layers = [torch.nn.Linear(128, 256), torch.nn.ReLU(), torch.nn.Linear(256, 1)]
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(*layers))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    shard = Shard(0.004 if dist.get_rank() == 1 else 0)
    for inputs, targets in DataLoader(shard, BATCH, num_workers=workers):
        loss = torch.nn.functional.mse_loss(model(inputs), targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
