"""Leaks inside PyTorch's pool, and is then refused. It prints PyTorch's own counts."""

import json
import os
import time

import torch

DEVICE = os.environ.get("KIT_DEVICE", "cuda")
MIB = 1 << 20
TOO_MUCH = 1 << 44


def allocate(size):
    return torch.empty(size, dtype=torch.uint8, device=DEVICE)


# The pool keeps this block, and cuts the others from it.
allocate(512 * MIB)
kept = []
for _ in range(100):
    allocate(64 * MIB)
    kept.append(allocate(2 * MIB))
    time.sleep(0.05)
told = {"peak": None, "reserved": None, "refused": None}
if DEVICE == "cuda":
    try:
        allocate(TOO_MUCH)
    except torch.OutOfMemoryError:
        told["refused"] = TOO_MUCH
    told["peak"] = torch.cuda.max_memory_allocated()
    told["reserved"] = torch.cuda.max_memory_reserved()
print(json.dumps(told))
