"""Real JAX, with a double of a GPU whose pool leaks 2 MiB a step and then refuses a request."""

import threading
import time

import jax
from jax._src import xla_bridge

MIB = 1 << 20


class Gpu:
    local_hardware_id = 1
    in_use = 50 * MIB

    def local_devices(self):
        return [self]

    def memory_stats(self):
        assert threading.current_thread() is threading.main_thread()
        peak = self.in_use + 300 * MIB
        return {"bytes_in_use": self.in_use, "peak_bytes_in_use": peak, "bytes_limit": 1024 * MIB}


jax.devices()
gpu = xla_bridge._backends["double"] = Gpu()
jax.jit(lambda x: x + 1)(1.0)
for _ in range(80):
    gpu.in_use += 2 * MIB
    time.sleep(0.05)
del xla_bridge._backends["double"]
raise RuntimeError("RESOURCE_EXHAUSTED: Out of memory while trying to allocate 2.00GiB.")
