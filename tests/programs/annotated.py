import nvtx


@nvtx.annotate("set up")
def set_up():
    from mpi4py import MPI

    return MPI.COMM_WORLD


world = set_up()
for step in range(3):
    with nvtx.annotate("step", domain="model", payload=step):
        world.Barrier()
nvtx.mark("done")
nvtx.end_range(nvtx.start_range("started"))
