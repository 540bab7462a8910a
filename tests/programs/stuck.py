"""Rank 0 calls a barrier where the other gathers."""

from mpi4py import MPI


def share(world):
    if world.rank == 0:
        world.barrier()  # barrier
    world.allgather(world.rank)  # gather


share(MPI.COMM_WORLD)
