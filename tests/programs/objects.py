"""mpi4py on two ranks: pickled objects, buffers and a collective."""

from array import array

from mpi4py import MPI

comm = MPI.COMM_WORLD
other = 1 - comm.rank
if comm.rank == 0:
    comm.send({"answer": 42}, dest=1, tag=1)
    comm.Send(array("d", [1, 2, 3]), dest=1, tag=2)
else:
    values = array("d", [0] * 8)
    answer = comm.recv()
    comm.Recv(values, source=0, tag=2)
    print(answer, sum(values))
request = comm.isend("x", dest=other, tag=3)
comm.irecv(source=other, tag=3).wait()
request.wait()
comm.Allreduce(MPI.IN_PLACE, array("d", [1, 2]))
