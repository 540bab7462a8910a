"""Real JAX, with a double of a GPU whose pool leaks 2 MiB a step and then refuses a request."""

import atexit
import signal
import threading
import time

import jax
from jax._src import xla_bridge

MIB = 1 << 20


class Gpu:
    local_hardware_id = 1
    in_use = 50 * MIB
    is_signalled = False

    def local_devices(self):
        return [self]

    def memory_stats(self):
        assert threading.current_thread() is threading.main_thread()
        if self.is_signalled:
            self.is_signalled = False
            signal.raise_signal(signal.SIGUSR1)
        peak = self.in_use + 300 * MIB
        return {"bytes_in_use": self.in_use, "peak_bytes_in_use": peak, "bytes_limit": 1024 * MIB}


jax.devices()
gpu = xla_bridge._backends["double"] = Gpu()
atexit.register(xla_bridge._backends.pop, "double")
jax.jit(lambda x: x + 1)(1.0)
for _ in range(80):
    gpu.in_use += 2 * MIB
    time.sleep(0.05)

# What a signal's handler raises is the program's, even while the pool is being read.
signal.signal(signal.SIGUSR1, lambda *_: {}["preempted"])
gpu.is_signalled = True
try:
    for _ in range(100):
        time.sleep(0.05)
except KeyError as error:
    print(*error.args)
raise RuntimeError("RESOURCE_EXHAUSTED: Out of memory while trying to allocate 2.00GiB.")
