"""Starts a framework's profiler before libprof can have noticed the framework."""

import ctypes
import sys
import time
from pathlib import Path

ctypes.CDLL(str(Path(sys.argv[1]).with_name("libcuda.so.1"))).cuInit(0)
framework = ctypes.CDLL(sys.argv[1])
framework.StartProfiler()
time.sleep(1)
framework.StopProfiler()
