! Uses mpi_f08, and what its modules define beside the MPI calls. It needs three ranks.
module callbacks
  use mpi_f08
  use iso_c_binding
  implicit none
contains
  subroutine add(in, inout, count, datatype)
    type(c_ptr), value :: in, inout
    integer :: count
    type(MPI_Datatype) :: datatype
    integer, pointer :: a(:), b(:)
    if (datatype /= MPI_INTEGER) error stop 'datatype of an op'
    call c_f_pointer(in, a, [count])
    call c_f_pointer(inout, b, [count])
    b = a + b
  end
end

program modern
  use callbacks
  implicit none
  integer :: rank, n, keyval
  integer, asynchronous :: row(6)
  integer(MPI_ADDRESS_KIND) :: value
  logical :: flag
  type(MPI_Request) :: request
  type(MPI_Status) :: status
  type(MPI_Comm) :: comm
  type(MPI_Op) :: op
  class(*), allocatable :: anything
  call MPI_Init()
  call PMPI_Comm_rank(MPI_COMM_WORLD, rank)

  row = rank
  call MPI_Op_create(add, .true., op)
  call MPI_Allreduce(MPI_IN_PLACE, row(1:6:2), 3, MPI_INTEGER, op, MPI_COMM_WORLD)
  if (any(row /= [3, rank, 3, rank, 3, rank])) error stop 'section'
  call MPI_Op_free(op)

  call MPI_Irecv(row, 6, MPI_INTEGER, MPI_ANY_SOURCE, 9, MPI_COMM_SELF, request)
  call MPI_Send([7, 8], 2, MPI_INTEGER, 0, 9, MPI_COMM_SELF)
  call MPI_Wait(request, status)
  call MPI_F_sync_reg(row)
  call MPI_Get_count(status, MPI_INTEGER, n)
  if (.not. request == MPI_REQUEST_NULL .or. status%MPI_TAG /= 9 .or. n /= 2 .or. row(2) /= 8) error stop 'status'
  call MPI_Wait(request, MPI_STATUS_IGNORE)
  if (MPI_STATUS_IGNORE%MPI_SOURCE /= 0) error stop 'MPI_STATUS_IGNORE'

  call MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, keyval, 0_MPI_ADDRESS_KIND)
  call MPI_Comm_set_attr(MPI_COMM_WORLD, keyval, 42_MPI_ADDRESS_KIND)
  call MPI_Comm_dup(MPI_COMM_WORLD, comm)
  call MPI_Comm_get_attr(comm, keyval, value, flag)
  if (.not. flag .or. value /= 42) error stop 'attribute'
  allocate(anything, source=comm)
  if (.not. same_type_as_comm(anything)) error stop 'polymorphic handle'
  deallocate(anything)
  call MPI_Comm_free(comm)

  call MPI_Sizeof((1d0, 2d0), n)
  if (n /= 16 .or. MPI_Wtime() <= 0) error stop 'MPI_Sizeof or MPI_Wtime'
  call MPI_Barrier(MPI_COMM_WORLD)
  print '(a)', 'done'
  call MPI_Finalize()
contains
  logical function same_type_as_comm(x)
    class(*) :: x
    same_type_as_comm = storage_size(x) == storage_size(comm)
  end
end
