! The same calls through mpif.h, `use mpi` or `use mpi_f08`, as BINDING is 1, 2 or 3. On two ranks.
#if BINDING == 3
#define HANDLE(kind) type(kind)
#else
#define HANDLE(kind) integer
#endif

program bindings
#if BINDING == 2
  use mpi
#elif BINDING == 3
  use mpi_f08
#endif
  implicit none
#if BINDING == 1
  include 'mpif.h'
#endif
  integer :: rank, error, which, count
  integer, volatile :: values(8), inbox(8)
  integer(kind=MPI_ADDRESS_KIND) :: address(1)
  HANDLE(MPI_Comm) :: comm
  HANDLE(MPI_Datatype) :: absolute
  HANDLE(MPI_Request) :: requests(2)
  HANDLE(MPI_File) :: file

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_dup(MPI_COMM_WORLD, comm, error)
  call MPI_Comm_set_name(comm, 'solver', error)
  values = rank + 1
  call MPI_Allreduce(MPI_IN_PLACE, values, 2, MPI_INTEGER, MPI_SUM, comm, error)
  call MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, values, 3, MPI_INTEGER, comm, error)

  do count = 1, 2
    call MPI_Get_address(values, address(1), error)
    call MPI_Type_create_hindexed(1, [count], address, MPI_INTEGER, absolute, error)
    call MPI_Type_commit(absolute, error)
    if (rank == 0) call MPI_Send(MPI_BOTTOM, 1, absolute, 1, 5, comm, error)
    if (rank == 1) call MPI_Recv(inbox, 8, MPI_INTEGER, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, MPI_STATUS_IGNORE, error)
    call MPI_Type_free(absolute, error)
  end do

  call MPI_Irecv(inbox, 8, MPI_INTEGER, MPI_ANY_SOURCE, 6, comm, requests(1), error)
  call MPI_Isend(values, 3, MPI_INTEGER, 1 - rank, 6, comm, requests(2), error)
  call MPI_Waitany(2, requests, which, MPI_STATUS_IGNORE, error)
  call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error)
  call MPI_Waitall(0, requests, MPI_STATUSES_IGNORE, error)

  call MPI_File_open(comm, 'out.bin', MPI_MODE_CREATE + MPI_MODE_WRONLY, MPI_INFO_NULL, file, error)
  call MPI_File_write_all(file, values, 4, MPI_INTEGER, MPI_STATUS_IGNORE, error)
  call MPI_File_close(file, error)
  call MPI_Barrier(comm, error)
  if (rank == 1) print *, inbox(1:3)
  call MPI_Comm_free(comm, error)
  call MPI_Finalize(error)
end program
