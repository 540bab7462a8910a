! Rank 1 is late for a message, in a module's procedure.
module halo
  use mpi
  implicit none
contains
  subroutine exchange(rank)
    integer, intent(in) :: rank
    integer :: value, error
    value = 0
    if (rank == 1) then
      call sleep(1)
      call MPI_Send(value, 1, MPI_INTEGER, 0, 0, MPI_COMM_WORLD, error)  ! late
    else
      call MPI_Recv(value, 1, MPI_INTEGER, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
    end if
  end subroutine
end module

program late
  use halo
  implicit none
  integer :: rank, error
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call exchange(rank)
  call MPI_Finalize(error)
end program
