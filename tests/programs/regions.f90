! A parallel region in a module, and a list-directed write of an array.
module work
contains
  subroutine smooth(values)
    real(8) :: values(:)
    !$omp parallel do
    do i = 1, size(values)
      values(i) = sin(values(i))
    end do
  end subroutine

  subroutine dump(values)
    real(8) :: values(:)
    open (10, file='values.txt')
    write (10, *) values
    close (10)
  end subroutine
end module

program regions
  use mpi
  use work
  real(8) :: values(20000) = 1
  call mpi_init(ierror)
  do istep = 1, 50
    call smooth(values)
    call dump(values)
    call mpi_barrier(mpi_comm_world, ierror)
  end do
  call mpi_finalize(ierror)
end program
