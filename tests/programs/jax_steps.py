import sys

import jax
import jax.numpy as jnp
from mpi4py import MPI


@jax.jit
def layer(x):
    return jnp.tanh(x @ x).sum()


world = MPI.COMM_WORLD
x = jnp.ones((128, 128))
with jax.profiler.trace(f"{sys.argv[1]}/{world.rank}"):
    for _ in range(3):
        with jax.profiler.TraceAnnotation("work"):
            layer(x).block_until_ready()
        with jax.profiler.TraceAnnotation("exchange"):
            world.Barrier()
