! Rank 1 stops with no MPI_Finalize, while rank 0 waits for it.
program stops
  implicit none
  include 'mpif.h'
  integer :: rank, error, i, value
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  do i = 1, 100
    call MPI_Barrier(MPI_COMM_WORLD, error)
  end do
  if (rank == 0) call MPI_Recv(value, 1, MPI_INTEGER, 1, 5, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
  call sleep(1)
  stop 5
end program
