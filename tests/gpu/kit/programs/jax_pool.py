"""Keeps 8 MiB more in each step, and tells JAX's own peak."""

import json
import time

import jax
import jax.numpy as jnp

fill = jax.jit(lambda value: jnp.full(2 << 20, value))
kept = []
for step in range(60):
    kept.append(fill(float(step)).block_until_ready())
    time.sleep(0.05)
print(json.dumps({"peak": (jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use")}))
