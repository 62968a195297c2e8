! gfortran passes a temporary for a component section. A call whose buffer outlives it must refuse that, or else
! get the section itself, and must take everything that only resembles a temporary.
program temporaries_test
  use, intrinsic :: iso_fortran_env, only: compiler_version
  use, intrinsic :: iso_c_binding, only: c_loc
  use checks
  use mpi_f08
  implicit none
  type, bind(c) :: point
    integer :: x, y
  end type
  integer, parameter :: sent(0:3) = [5, 6, 7, 8]
  type(point), target, asynchronous :: points(0:3), grid(2, 2)
  type(MPI_Request) :: request
  integer :: ierror

  call MPI_Init()
  call MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN)
  call arrays_from_zero()
  call through_a_dummy()
  if (index(compiler_version(), 'GCC') == 0) then
    call component_sections()
    call pointers_to_components(.true.)
  else if (gcc_major() >= 12) then
    call refusals()
    call temporaries_that_are_sent()
    call pointers_to_components(gcc_major() == 12)
  end if
  call MPI_Finalize()

contains

  integer function gcc_major()
    character(len=100) :: version
    version = compiler_version()
    read (version(len('GCC version '):index(version, '.') - 1), *) gcc_major
  end function

  subroutine deliver()
    call check(ierror == MPI_SUCCESS, 'the receive is accepted')
    call MPI_Send(sent, 4, MPI_INTEGER, 0, 0, MPI_COMM_SELF)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
  end subroutine

  subroutine check_refused(what)
    character(len=*), intent(in) :: what
    integer :: class
    call MPI_Error_class(ierror, class)
    call check(class == MPI_ERR_BUFFER, what)
  end subroutine

  subroutine arrays_from_zero()
    integer, target, asynchronous :: fixed(0:3)
    integer, allocatable, asynchronous :: allocated(:)
    integer, pointer, asynchronous :: pointed(:)
    fixed = 0
    call MPI_Irecv(fixed, 4, MPI_INTEGER, 0, 0, MPI_COMM_SELF, request, ierror)
    call deliver()
    call check(all(fixed == sent), 'an array from 0')

    allocate(allocated(0:3), source=0)
    call MPI_Irecv(allocated, 4, MPI_INTEGER, 0, 0, MPI_COMM_SELF, request, ierror)
    call deliver()
    call check(all(allocated == sent), 'an allocatable array from 0')

    fixed = 0
    pointed => fixed
    call MPI_Irecv(pointed, 4, MPI_INTEGER, 0, 0, MPI_COMM_SELF, request, ierror)
    call deliver()
    call check(all(fixed == sent), 'a pointer from 0')

    fixed = 0
    call MPI_Isend(sent, 4, MPI_INTEGER, 0, 0, MPI_COMM_SELF, request, ierror)
    call check(ierror == MPI_SUCCESS, 'a constant is accepted')
    call MPI_Recv(fixed, 4, MPI_INTEGER, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    call check(all(fixed == sent), 'a constant from 0')
  end subroutine

  ! Here a temporary lasts until the procedure returns.
  subroutine receive_into(buffer)
    type(*), asynchronous :: buffer(..)
    call MPI_Irecv(buffer, 4, MPI_INTEGER, 0, 0, MPI_COMM_SELF, request, ierror)
    call deliver()
  end subroutine

  subroutine start_receive(buffer)
    integer, pointer, asynchronous :: buffer(:)
    call MPI_Irecv(buffer, 4, MPI_INTEGER, 0, 0, MPI_COMM_SELF, request, ierror)
  end subroutine

  subroutine through_a_dummy()
    points = point(1, 2)
    call receive_into(points%y)
    call check(all(points%y == sent) .and. all(points%x == 1), 'a temporary that outlives the operation')
  end subroutine

  ! The first component of an allocated array starts where a whole allocatable array would.
  subroutine pointers_to_components(understood)
    logical, intent(in) :: understood
    type(point), allocatable, target, asynchronous :: heap(:)
    integer, pointer, asynchronous :: xs(:)
    allocate(heap(4), source=point(1, 2))
    xs => heap%x
    call start_receive(xs)
    if (understood) then
      call deliver()
      call check(all(heap%x == sent) .and. all(heap%y == 2), 'a pointer dummy to a component')
    else
      call check_refused('a pointer that may be an array with an undefined span')
    end if
  end subroutine

  subroutine component_sections()
    points = point(1, 2)
    call MPI_Irecv(points%y, 4, MPI_INTEGER, 0, 0, MPI_COMM_SELF, request, ierror)
    call deliver()
    call check(all(points%y == sent) .and. all(points%x == 1), 'a component section')
  end subroutine

  ! Each is too long to leave at once, and the next temporary takes its place on the heap.
  subroutine temporaries_that_are_sent()
    integer, parameter :: long = 20000
    type(point), allocatable, asynchronous :: many(:)
    integer, allocatable, asynchronous :: got(:, :)
    type(MPI_Request) :: requests(3)
    integer :: i
    character(len=3) :: checking
    allocate(many(long))
    do i = 1, long
      many(i) = point(i, -i)
    end do
    allocate(got(long, 3), source=0)
    call MPI_Issend(many%x, long, MPI_INTEGER, 0, 1, MPI_COMM_SELF, requests(1), ierror)
    call get_environment_variable('HALYARD_CHECK', checking)
    if (checking == 'on') then
      call check_refused('a temporary that is sent, under --check')
      return
    end if
    call MPI_Issend(many%x * 2, long, MPI_INTEGER, 0, 2, MPI_COMM_SELF, requests(2))
    call MPI_Iallreduce(many%y, got(:, 3), long, MPI_INTEGER, MPI_SUM, MPI_COMM_SELF, requests(3))
    do i = 1, 2
      call MPI_Recv(got(:, i), long, MPI_INTEGER, 0, i, MPI_COMM_SELF, MPI_STATUS_IGNORE)
    end do
    call MPI_Waitall(3, requests, MPI_STATUSES_IGNORE)
    call check(all(got(:, 1) == many%x), 'a component section that is sent')
    call check(all(got(:, 2) == many%x * 2), 'an expression that is sent')
    call check(all(got(:, 3) == many%y), 'a component section that is reduced')
  end subroutine

  subroutine refusals()
    integer, asynchronous :: plain(4)
    integer(MPI_ADDRESS_KIND) :: address
    type(MPI_Win) :: win
    points = point(1, 2)
    plain = 0
    request%MPI_VAL = -1
    call MPI_Irecv(points%y, 4, MPI_INTEGER, 0, 0, MPI_COMM_SELF, request, ierror)
    call check_refused('a receive')
    call check(request == MPI_REQUEST_NULL .and. all(points%y == 2), 'a refused receive starts nothing')
    call MPI_Send_init(grid%x, 4, MPI_INTEGER, 0, 0, MPI_COMM_SELF, request, ierror)
    call check_refused('a persistent send, with two dimensions')
    call MPI_Iallreduce(plain, points(3:0:-1)%x, 4, MPI_INTEGER, MPI_SUM, MPI_COMM_SELF, request, ierror)
    call check_refused('the second buffer of a collective')
    call MPI_Recv_init(points%y, 4, MPI_INTEGER, 0, 0, MPI_COMM_SELF, request, ierror)
    call check_refused('behind a profiling tool')
    call MPI_Send(c_loc(points), 8, MPI_BYTE, 0, 0, MPI_COMM_SELF, ierror)
    call check_refused('a scalar C_PTR')
    call MPI_Get_address(points%y, address, ierror)
    call check_refused('an address')
    call MPI_Win_create(points%y, 16_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, MPI_COMM_SELF, win, ierror)
    call check_refused('a window')

    call MPI_Win_create(plain, 16_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, MPI_COMM_SELF, win)
    call MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN)
    call MPI_Win_fence(0, win)
    call MPI_Get(points%y, 4, MPI_INTEGER, 0, 0_MPI_ADDRESS_KIND, 4, MPI_INTEGER, win, ierror)
    call check_refused('a get')
    call MPI_Win_fence(0, win)
    call MPI_Win_free(win)
    call refusal_in_the_mpi_module()
  end subroutine

  subroutine refusal_in_the_mpi_module()
    use mpi, only: receive => MPI_Irecv
    call receive(points%y, 4, MPI_INTEGER%MPI_VAL, 0, 0, MPI_COMM_SELF%MPI_VAL, request%MPI_VAL, ierror)
    call check_refused('the mpi module')
  end subroutine
end program

subroutine MPI_Recv_init_f08ts(buf, count, datatype, source, tag, comm, request, ierror)
  use mpi_f08, only: MPI_Comm, MPI_Datatype, MPI_Request, PMPI_Recv_init
  implicit none
  type(*), asynchronous :: buf(..)
  integer, intent(in) :: count, source, tag
  type(MPI_Datatype), intent(in) :: datatype
  type(MPI_Comm), intent(in) :: comm
  type(MPI_Request) :: request
  integer, optional, intent(out) :: ierror
  call PMPI_Recv_init(buf, count, datatype, source, tag, comm, request, ierror)
end subroutine
