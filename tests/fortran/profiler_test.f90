! The tool in profiler.c sees each call of an MPI_ name once, and no call of a PMPI_ name.
program profiler_test
  use checks
  implicit none
  interface
    integer(c_int) function c_new_broadcasts() bind(c)
      import
    end function
  end interface
  integer :: values(4) = 0
  call with_f08()
  call with_the_mpi_module()

contains

  subroutine with_f08()
    use mpi_f08
    call MPI_Init()
    call MPI_Bcast(values, 4, MPI_INTEGER, 0, MPI_COMM_WORLD)
    call MPI_Bcast(values(::2), 2, MPI_INTEGER, 0, MPI_COMM_WORLD)
    call check(c_new_broadcasts() == 2, 'mpi_f08')
    call PMPI_Bcast(values, 4, MPI_INTEGER, 0, MPI_COMM_WORLD)
    call PMPI_Bcast(values(::2), 2, MPI_INTEGER, 0, MPI_COMM_WORLD)
    call check(c_new_broadcasts() == 0, 'the PMPI_ names of mpi_f08')
  end subroutine

  subroutine with_the_mpi_module()
    use mpi
    integer :: ierror
    call MPI_Bcast(values, 4, MPI_INTEGER, 0, MPI_COMM_WORLD, ierror)
    call check(c_new_broadcasts() == 1, 'the mpi module')
    call PMPI_Bcast(values, 4, MPI_INTEGER, 0, MPI_COMM_WORLD, ierror)
    call check(c_new_broadcasts() == 0, 'the PMPI_ names of the mpi module')
    call MPI_Finalize(ierror)
  end subroutine
end program
