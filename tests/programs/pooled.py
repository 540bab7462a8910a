"""Allocates from the double of PyTorch's allocator, whose library is the first argument."""

import ctypes
import os
import signal
import sys
import time

MIB = 1 << 20
LIBRARY, CASE = sys.argv[1:]
c10 = ctypes.CDLL(LIBRARY)
c10.ChangePool.restype = ctypes.c_bool
c10.ChecksumOfReports.restype = ctypes.c_uint64


def change(device, mib):
    return c10.ChangePool(device, ctypes.c_int64(mib * MIB))


change(0, 100)
change(1, 50)
if CASE in ("steady", "leak", "beside"):
    for _ in range(80):
        # No reading falls between these two.
        change(1, 300)
        change(1, -298 if CASE == "leak" else -300)
        if CASE == "beside":
            c10.AllocateBesidePool(ctypes.c_int64(2 * MIB))
        time.sleep(0.05)
else:
    assert not change(1, 2000)
    if CASE == "killed":
        os.kill(os.getpid(), signal.SIGKILL)
    change(1, 10 if CASE == "recovered" else -10)
print(c10.ChecksumOfReports())
