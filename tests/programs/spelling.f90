! With no module, so that a compiler's flags decide how it spells MPI's names.
program spelling
  include 'mpif.h'
  call MPI_Init(ierror)
  call MPI_Barrier(MPI_COMM_WORLD, ierror)
  call MPI_Finalize(ierror)
end program
