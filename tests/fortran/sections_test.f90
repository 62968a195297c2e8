! Array sections in mpi_f08. A call on a random section must do what it does on a contiguous copy, and touch
! nothing else. All ranks draw the same sections.
program sections_test
  use checks
  use mpi_f08
  implicit none
  integer, parameter :: side = 7, cases = 10
  integer, target, asynchronous :: array(side, side, side), other(2 * side**3), expected(side, side, side)
  integer, pointer, asynchronous :: section(:, :, :)
  integer, allocatable, asynchronous :: copy(:)
  integer :: rank, round, i, d, first(3), last(3), step(3), n, count
  integer(MPI_COUNT_KIND) :: seed = 1
  type(MPI_Datatype) :: gapped
  type(MPI_Win) :: win

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Type_indexed(2, [2, 1], [2, 0], MPI_INTEGER, gapped)
  call MPI_Type_commit(gapped)
  call MPI_Win_create(other, int(4 * size(other), MPI_ADDRESS_KIND), 4, MPI_INFO_NULL, MPI_COMM_SELF, win)

  do round = 1, 60 * cases
    do d = 1, 3
      first(d) = draw(side)
      last(d) = draw(side)
      step(d) = sign(draw(2), last(d) - first(d))
    end do
    if (draw(3) == 1) then ! whole columns, which merge with the next dimension
      first(1) = 1
      last(1) = side
      step(1) = 1
    end if
    array = reshape([(1000 * rank + i, i = 1, size(array))], shape(array))
    section => array(first(1):last(1):step(1), first(2):last(2):step(2), first(3):last(3):step(3))
    n = size(section)
    count = draw(n)
    copy = reshape(section, [n])
    call operate(copy)
    expected = array
    expected(first(1):last(1):step(1), first(2):last(2):step(2), first(3):last(3):step(3)) = &
      reshape(copy, shape(section))
    call operate(section)
    call check(all(array == expected), 'case ' // achar(iachar('0') + modulo(round, cases)))
  end do
  call untouched_parts_stay_the_programs()

  deallocate(copy)
  call MPI_Win_free(win)
  call MPI_Type_free(gapped)
  call MPI_Finalize()

contains

  integer function draw(limit)
    integer, intent(in) :: limit
    seed = modulo(seed * 48271, 2147483647_MPI_COUNT_KIND)
    draw = 1 + int(modulo(seed, int(limit, MPI_COUNT_KIND)))
  end function

  subroutine operate(x)
    integer, asynchronous :: x(..)
    type(MPI_Request) :: request
    type(MPI_Status) :: status
    integer :: got, k, position
    other = [(-k - 1000 * rank, k = 1, size(other))]
    request = MPI_REQUEST_NULL
    select case (modulo(round, cases))
    case (0) ! a short message into a receive that is posted first
      call MPI_Irecv(x, n, MPI_INTEGER, 0, 0, MPI_COMM_SELF, request)
      call MPI_Send(other, count, MPI_INTEGER, 0, 0, MPI_COMM_SELF)
      call MPI_Wait(request, status)
      call MPI_Get_count(status, MPI_INTEGER, got)
      call check(got == count, 'the count of a received section')
    case (1) ! a datatype with gaps, out of order
      call MPI_Sendrecv_replace(x, count / 4, gapped, modulo(rank + 1, 3), 0, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, status)
      call MPI_Barrier(MPI_COMM_WORLD)
    case (2) ! bytes, ending inside an element
      call MPI_Ibcast(x, 4 * count - 1, MPI_BYTE, 1, MPI_COMM_WORLD, request)
    case (3)
      call MPI_Iallgather(other, count / 3, MPI_INTEGER, x, count / 3, MPI_INTEGER, MPI_COMM_WORLD, request)
    case (4)
      call MPI_Ialltoall(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, x, count / 3, MPI_INTEGER, MPI_COMM_WORLD, request)
    case (5)
      call MPI_Iallreduce(other(::2), x, count, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, request)
    case (6) ! each start reads the section anew
      call MPI_Allreduce_init(MPI_IN_PLACE, x, count, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL, request)
      do k = 1, 2
        call MPI_Start(request)
        call MPI_Wait(request, status)
        call MPI_Bcast(other, 1, MPI_INTEGER, 0, MPI_COMM_WORLD)
        call MPI_Reduce_local(other, x, 1, MPI_INTEGER, MPI_SUM)
      end do
      call MPI_Request_free(request)
    case (7)
      call MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win)
      call MPI_Accumulate(x, count, MPI_INTEGER, 0, 0_MPI_ADDRESS_KIND, count, MPI_INTEGER, MPI_SUM, win)
      call MPI_Win_flush(0, win)
      call MPI_Get(x, count, MPI_INTEGER, 0, 0_MPI_ADDRESS_KIND, count, MPI_INTEGER, win)
      call MPI_Win_unlock(0, win)
    case (8)
      position = 0
      call MPI_Pack(other(::2), count, MPI_INTEGER, x, 4 * n, position, MPI_COMM_SELF)
    case (9)
      call MPI_Gatherv(other, count / 3, MPI_INTEGER, x, [1, 1, 1] * (count / 3), [2, 0, 1] * (count / 3), &
                       MPI_INTEGER, 2, MPI_COMM_WORLD)
    end select
    call MPI_Wait(request, MPI_STATUS_IGNORE)
  end subroutine

  subroutine untouched_parts_stay_the_programs()
    type(MPI_Request) :: request
    other = 1
    call MPI_Iallreduce(MPI_IN_PLACE, other(1:7:2), 2, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, request)
    other(7) = 9
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    call check(all(other(:7) == [3, 1, 3, 1, 1, 1, 9]), 'a reduction leaves the rest of its section alone')
  end subroutine
end program
