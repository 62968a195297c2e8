! The mpi module: integer handles, and arguments as older programs pass them.
program module_test
  use, intrinsic :: iso_c_binding
  use checks
  use mpi
  implicit none
  integer :: ierror, rank, request, size, status(MPI_STATUS_SIZE), converted(MPI_STATUS_SIZE)
  integer :: counts(2, 3), space(200)
  integer, asynchronous :: matrix(3, 3)
  integer, pointer :: allocated(:)
  type(c_ptr) :: address
  type(MPI_Status) :: typed

  call MPI_Init(ierror)
  call MPI_Comm_rank(comm=MPI_COMM_WORLD, rank=rank, ierror=ierror)
  call check(c_is_ignored(MPI_STATUS_IGNORE) /= 0, 'C knows MPI_STATUS_IGNORE')

  matrix = 0
  if (MPI_SUBARRAYS_SUPPORTED) then
    call MPI_Irecv(matrix(2, :), 3, MPI_INTEGER, 0, 5, MPI_COMM_SELF, request, ierror)
    call MPI_Send([1, 2, 3], 3, MPI_INTEGER, 0, 5, MPI_COMM_SELF, ierror)
    call MPI_Wait(request, status, ierror)
  else
    call MPI_Sendrecv([1, 2, 3], 3, MPI_INTEGER, 0, 5, matrix(2, :), 3, MPI_INTEGER, 0, 5, MPI_COMM_SELF, status, ierror)
  end if
  call check(all(matrix(2, :) == [1, 2, 3]) .and. sum(matrix) == 6, 'a receive into a row')
  call MPI_Status_f2f08(status, typed, ierror)
  call MPI_Status_f082f(typed, converted, ierror)
  call check(typed%MPI_TAG == 5 .and. converted(MPI_TAG) == 5, 'the two forms of a status')

  ! An element stands for the start of an array.
  counts = reshape([1, 1, 1, 2, 1, 0], shape(counts))
  matrix(1, 1) = rank
  call MPI_Iallgatherv(matrix(1, 1), 1, MPI_INTEGER, matrix(1, 3), counts, counts(2, 2), MPI_INTEGER, MPI_COMM_WORLD, &
                       request, ierror)
  call MPI_Wait(request, MPI_STATUS_IGNORE, ierror)
  call check(all(matrix(:, 3) == [2, 1, 0]), 'elements as arrays')

  space = 1
  call MPI_Buffer_attach(space, 800, ierror)
  call MPI_Buffer_detach(counts, size, ierror)
  call check(size == 800 .and. counts(1, 1) == 1, 'Buffer_detach writes no address')

  call MPI_Alloc_mem(16_MPI_ADDRESS_KIND, MPI_INFO_NULL, address, ierror)
  call c_f_pointer(address, allocated, [4])
  allocated = 0
  call MPI_Free_mem(allocated, ierror)
  call check(ierror == MPI_SUCCESS .and. MPI_Aint_diff(5_MPI_ADDRESS_KIND, 7_MPI_ADDRESS_KIND) == -2, 'addresses')
  call MPI_Finalize(ierror)
end program
