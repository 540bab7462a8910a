"""Launches programs/training.py under real PyTorch."""

import os
import socket
import sys

from harness import LIBRARY, PROGRAMS, line_of

# scripts/compat names the Pythons of further releases.
PYTHON = os.environ.get("LIBPROF_TEST_TORCH", sys.executable)
SCRIPT = PROGRAMS / "training.py"
STEPS, DELAY = 40, 0.04
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo"}
PROFILED = LOOPBACK | {"LD_PRELOAD": LIBRARY}


def train(job, *arguments, env=None, **options):
    return job.run(PYTHON, SCRIPT, *arguments, env=PROFILED | (env or {}), **options)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def torchrun(*options):
    address = ("--master-addr", "127.0.0.1", "--master-port", free_port())
    return [PYTHON, "-m", "torch.distributed.run", "--nproc-per-node", 2, *address, *options]


def line(mark):
    return line_of("training.py", mark)
