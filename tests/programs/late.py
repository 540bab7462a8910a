"""Rank 1 is late for a message."""

import time

from mpi4py import MPI


def exchange(comm):
    if comm.rank == 1:
        time.sleep(1)
        comm.send("halo", dest=0)  # late
    else:
        comm.recv(source=1)


MPI.COMM_WORLD.Barrier()
exchange(MPI.COMM_WORLD)
