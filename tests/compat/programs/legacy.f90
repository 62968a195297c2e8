! With -DMODULE it uses the mpi module, and otherwise mpif.h. It needs three ranks. As a plug-in, its entries are
! start, in_place and finish.
#ifdef MODULE
#define USE_MPI use mpi
#else
#define USE_MPI include 'mpif.h'
#endif

subroutine check(condition, what)
  logical :: condition
  character(*) :: what
  if (.not. condition) error stop what
end

subroutine add(in, inout, count, datatype)
  USE_MPI
  integer :: in, inout, count, datatype
  call check(datatype == MPI_INTEGER, 'datatype of an op')
  inout = inout + in
end

subroutine copy(comm, keyval, extra, in, out, flag, ierror)
  USE_MPI
  integer :: comm, keyval, ierror
  integer(MPI_ADDRESS_KIND) :: extra, in, out
  logical :: flag
  call check(comm == MPI_COMM_WORLD, 'communicator of a copy callback')
  out = in + extra
  flag = .true.
  ierror = MPI_SUCCESS
end

subroutine handle(comm, code)
  USE_MPI
  integer :: comm, code, seen
  common /seen/ seen
  if (comm == MPI_COMM_SELF) seen = code
end

subroutine start() bind(C)
  USE_MPI
  call MPI_Init(ierror)
end

subroutine in_place() bind(C)
  USE_MPI
  n = 1
  call MPI_Allreduce(MPI_IN_PLACE, n, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, ierror)
  call check(n == 3, 'MPI_IN_PLACE')
end

subroutine finish() bind(C)
  USE_MPI
  call MPI_Barrier(MPI_COMM_WORLD, ierror)
  print '(a)', 'done'
  call MPI_Finalize(ierror)
end

program legacy
  USE_MPI
  interface
    subroutine start() bind(C)
    end
    subroutine in_place() bind(C)
    end
    subroutine finish() bind(C)
    end
  end interface
  external :: add, copy, handle
  integer :: rank, got, op, comm, keyval, file, seen, extents(2), requests(2), statuses(MPI_STATUS_SIZE, 2)
  integer(MPI_ADDRESS_KIND) :: value
  character(MPI_MAX_OBJECT_NAME) :: name
  logical :: flag
  common /seen/ seen
  call start()
  call in_place()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)

  call MPI_Isend(rank, 1, MPI_INTEGER, mod(rank + 1, 3), 4, MPI_COMM_WORLD, requests(1), ierror)
  call MPI_Irecv(got, 1, MPI_INTEGER, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, requests(2), ierror)
  call MPI_Waitall(2, requests, statuses, ierror)
  call MPI_Get_count(statuses(:, 2), MPI_INTEGER, n, ierror)
  call check(all(requests == MPI_REQUEST_NULL) .and. statuses(MPI_SOURCE, 2) == mod(rank + 2, 3), 'Waitall')
  call check(statuses(MPI_TAG, 2) == 4 .and. n == 1, 'status')
  call MPI_Irecv(got, 1, MPI_INTEGER, MPI_PROC_NULL, 0, MPI_COMM_WORLD, requests(2), ierror)
  call MPI_Waitany(2, requests, n, MPI_STATUS_IGNORE, ierror)
  call check(n == 2 .and. all(MPI_STATUS_IGNORE == 0), 'Waitany')

  call MPI_Op_create(add, .true., op, ierror)
  call MPI_Allreduce(rank, got, 1, MPI_INTEGER, op, MPI_COMM_WORLD, ierror)
  call MPI_Op_free(op, ierror)
  call check(got == 3 .and. op == MPI_OP_NULL, 'op')

  call MPI_Comm_create_keyval(copy, MPI_COMM_NULL_DELETE_FN, keyval, 2_MPI_ADDRESS_KIND, ierror)
  call MPI_Comm_set_attr(MPI_COMM_WORLD, keyval, 40_MPI_ADDRESS_KIND, ierror)
  call MPI_Comm_dup(MPI_COMM_WORLD, comm, ierror)
  call MPI_Comm_get_attr(comm, keyval, value, flag, ierror)
  call check(flag .and. value == 42, 'attribute')
  call MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_HOST, value, flag, ierror)
  call check(flag .and. value == MPI_PROC_NULL, 'predefined attribute')
  call MPI_Comm_set_name(comm, 'ours', ierror)
  call MPI_Comm_get_name(comm, name, n, ierror)
  call check(name == 'ours' .and. n == 4, 'name')
  call MPI_Comm_free(comm, ierror)

  ! The calls that MPI-3.0 removed have default integers for addresses.
  call MPI_Type_hindexed(2, [1, 1], [0, 8], MPI_INTEGER, got, ierror)
  extents = -1
  call MPI_Type_extent(got, extents(1), ierror)
  call check(all(extents == [12, -1]), 'removed calls')
  call MPI_Type_free(got, ierror)

  call MPI_Comm_create_errhandler(handle, n, ierror)
  call MPI_Comm_set_errhandler(MPI_COMM_SELF, n, ierror)
  call MPI_Errhandler_free(n, ierror)
  call MPI_Bcast(got, 1, MPI_INTEGER, 5, MPI_COMM_SELF, ierror)
  call check(ierror == MPI_ERR_ROOT .and. seen == MPI_ERR_ROOT, 'error handler')

  call MPI_File_open(MPI_COMM_WORLD, 'data ', MPI_MODE_CREATE + MPI_MODE_RDWR + MPI_MODE_DELETE_ON_CLOSE, &
                     MPI_INFO_NULL, file, ierror)
  call check(ierror == MPI_SUCCESS .and. file /= MPI_FILE_NULL, 'open')
  call MPI_File_close(file, ierror)
  call check(file == MPI_FILE_NULL, 'close')
  call finish()
end
