"""One of two processes of jax.distributed: jax_training.py RANK PORT [steps]. Rank 1 is slow."""

import contextlib
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

rank, address = int(sys.argv[1]), f"127.0.0.1:{sys.argv[2]}"
jax.config.update("jax_cpu_collectives_implementation", "gloo")
jax.distributed.initialize(
    address, 2, rank, cluster_detection_method="deactivate", coordinator_bind_address=address
)
mesh = Mesh(np.array(jax.devices()), ("data",))


def spread(shape, *axes):
    sharding = NamedSharding(mesh, PartitionSpec(*axes))
    return jax.make_array_from_process_local_data(sharding, np.ones(shape, "f"))


def next_batch():
    time.sleep(0.03 * rank)  # slow
    return spread((8, 32), "data")


@jax.jit
def update(weights, batch):
    return weights - jax.grad(lambda own: jnp.tanh(batch @ own).mean())(weights)


weights = spread((32, 32))
for step in range(30):
    marks_steps = "steps" in sys.argv
    with jax.profiler.StepTraceAnnotation("train") if marks_steps else contextlib.nullcontext():
        weights = update(weights, next_batch()).block_until_ready()
        print(step, weights.addressable_data(0).sum())
