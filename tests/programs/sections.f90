! Strided array sections of two sizes in turn, for which a binding may make datatypes of its own.
program sections
  use mpi_f08
  implicit none
  integer :: grid(8, 8), row(8), me, step, length
  type(MPI_Datatype) :: pair
  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, me)
  grid = 7
  do step = 1, 100
    length = 4 + 4 * mod(step, 2)
    if (me == 0) call MPI_Send(grid(1, :length), length, MPI_INTEGER, 1, 0, MPI_COMM_WORLD)
    if (me == 1) call MPI_Recv(row, 8, MPI_INTEGER, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
    call MPI_Bcast(grid(2, :), 8, MPI_INTEGER, 0, MPI_COMM_WORLD)
  end do
  call MPI_Type_contiguous(2, MPI_INTEGER, pair)
  call MPI_Type_free(pair)
  call MPI_Finalize()
end program
