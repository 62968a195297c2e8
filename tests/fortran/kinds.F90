! For flags_test.py, on 2 ranks. With FOLLOWS, the datatypes must match the default kinds.
program kinds
#ifdef USE_MPI
  USE_MPI
#endif
  implicit none
#ifndef USE_MPI
  include 'mpif.h'
#endif
  integer :: kind ! a name that programs use
  integer :: ierror, bytes(2)
  real :: single(3)
  double precision :: double(3), start, elapsed
  complex :: pair(3)

  call MPI_Init(ierror)
  start = MPI_Wtime()
  call sleep_briefly()
  elapsed = PMPI_Wtime() - start
  if (.not. (elapsed > 0.019 .and. elapsed < 1000)) error stop 'MPI_Wtime'
  if (.not. (MPI_Wtick() > 0 .and. MPI_Wtick() < 0.1 .and. PMPI_Wtick() == MPI_Wtick())) error stop 'MPI_Wtick'

  single = [1, 2, 3]
  double = single
  pair = cmplx(single, -single)
#ifdef FOLLOWS
  call MPI_Allreduce(MPI_IN_PLACE, single, 3, MPI_REAL, MPI_SUM, MPI_COMM_WORLD, ierror)
  call MPI_Allreduce(MPI_IN_PLACE, double, 3, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, ierror)
  call MPI_Allreduce(MPI_IN_PLACE, pair, 3, MPI_COMPLEX, MPI_SUM, MPI_COMM_WORLD, ierror)
  if (any(single /= [2, 4, 6] .or. double /= single .or. pair /= cmplx(single, -single))) error stop 'sums'
  call MPI_Type_size(MPI_REAL4, bytes(1), ierror)
  call MPI_Type_size(MPI_REAL8, bytes(2), ierror)
  if (any(8 * bytes /= [storage_size(0.0_4), storage_size(0.0_8)])) error stop 'sized types'
#else
  call MPI_Type_size(MPI_REAL, bytes(1), ierror)
  call MPI_Type_size(MPI_DOUBLE_PRECISION, bytes(2), ierror)
  if (any(bytes /= [4, 8])) error stop 'sizes'
#ifdef F08
  call MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN)
  call MPI_Bcast(single, 3, MPI_REAL, 0, MPI_COMM_WORLD, ierror)
  call MPI_Error_class(ierror, kind)
  if (kind /= MPI_ERR_BUFFER) error stop 'a promoted REAL passed as MPI_REAL'
#endif
#endif
  call MPI_Finalize(ierror)

contains

  subroutine sleep_briefly()
    use, intrinsic :: iso_c_binding, only: c_int
    interface
      subroutine usleep(microseconds) bind(c)
        import
        integer(c_int), value :: microseconds
      end subroutine
    end interface
    call usleep(20000_c_int)
  end subroutine
end program
