"""Two processes with no MPI. NVTX's ranges lie around JAX's own."""

import os
import sys

import jax
import nvtx

rank = int(os.environ["PMI_RANK"])
address = f"127.0.0.1:{sys.argv[1]}"
jax.distributed.initialize(
    address, 2, rank, cluster_detection_method="deactivate", coordinator_bind_address=address
)
with jax.profiler.trace(f"jax/{rank}"):
    for _ in range(3):
        with nvtx.annotate("outer"), jax.profiler.TraceAnnotation(f"inner {rank}"):
            jax.numpy.ones(8).block_until_ready()
