! mpi_f08: each kind of argument that differs from C's.
module f08_callbacks
  use, intrinsic :: iso_c_binding
  use checks
  use mpi_f08
  implicit none
  integer :: last_error = MPI_SUCCESS, deletions = 0, frees = 0
  type(MPI_Comm) :: failed_comm
contains
  subroutine keep_left(invec, inoutvec, len, datatype)
    type(c_ptr), value :: invec, inoutvec
    integer :: len
    type(MPI_Datatype) :: datatype
    call keep_left_large(invec, inoutvec, int(len, MPI_COUNT_KIND), datatype)
  end subroutine

  subroutine keep_left_large(invec, inoutvec, len, datatype)
    type(c_ptr), value :: invec, inoutvec
    integer(MPI_COUNT_KIND) :: len
    type(MPI_Datatype) :: datatype
    integer, pointer :: left(:), right(:)
    integer :: bytes
    call MPI_Type_size(datatype, bytes)
    call c_f_pointer(invec, left, [len * bytes / 4])
    call c_f_pointer(inoutvec, right, [len * bytes / 4])
    right = left
  end subroutine

  subroutine note_error(comm, code)
    type(MPI_Comm) :: comm
    integer :: code
    failed_comm = comm
    last_error = code
  end subroutine

  subroutine add_state(comm, keyval, extra_state, value_in, value_out, flag, ierror)
    type(MPI_Comm) :: comm
    integer :: keyval, ierror
    integer(MPI_ADDRESS_KIND) :: extra_state, value_in, value_out
    logical :: flag
    value_out = value_in + extra_state
    flag = comm == MPI_COMM_WORLD .and. keyval /= MPI_KEYVAL_INVALID
    ierror = MPI_SUCCESS
  end subroutine

  subroutine count_deletion(comm, keyval, value, extra_state, ierror)
    type(MPI_Comm) :: comm
    integer :: keyval, ierror
    integer(MPI_ADDRESS_KIND) :: value, extra_state
    if (c_size_of(comm%MPI_VAL) == 3 .and. keyval /= 0 .and. value > extra_state) deletions = deletions + 1
    ierror = MPI_SUCCESS
  end subroutine

  subroutine query(extra_state, status, ierror)
    integer(MPI_ADDRESS_KIND) :: extra_state
    type(MPI_Status) :: status
    integer :: ierror
    status%MPI_TAG = int(extra_state)
    call MPI_Status_set_cancelled(status, .true., ierror)
  end subroutine

  subroutine release(extra_state, ierror)
    integer(MPI_ADDRESS_KIND) :: extra_state
    integer :: ierror
    frees = frees + int(extra_state)
    ierror = MPI_SUCCESS
  end subroutine

  subroutine cancel(extra_state, complete, ierror)
    integer(MPI_ADDRESS_KIND) :: extra_state
    logical :: complete
    integer :: ierror
    call check(extra_state == 42 .and. .not. complete, 'a cancel callback gets its arguments')
    ierror = MPI_SUCCESS
  end subroutine

  subroutine four_bytes(datatype, extent, extra_state, ierror)
    type(MPI_Datatype) :: datatype
    integer(MPI_ADDRESS_KIND) :: extent, extra_state
    integer :: ierror
    extent = 4
    ierror = merge(MPI_SUCCESS, MPI_ERR_TYPE, datatype == MPI_INTEGER .and. extra_state == 100)
  end subroutine

  subroutine write_shifted(userbuf, datatype, count, filebuf, position, extra_state, ierror)
    type(c_ptr), value :: userbuf, filebuf
    type(MPI_Datatype) :: datatype
    integer :: count, ierror
    integer(MPI_OFFSET_KIND) :: position
    integer(MPI_ADDRESS_KIND) :: extra_state
    integer, pointer :: from(:), to(:)
    call c_f_pointer(userbuf, from, [position + count])
    call c_f_pointer(filebuf, to, [count])
    to = from(position + 1:) + int(extra_state)
    ierror = merge(MPI_SUCCESS, MPI_ERR_TYPE, datatype == MPI_INTEGER)
  end subroutine
end module

program f08_test
  use f08_callbacks
  implicit none
  integer(MPI_ADDRESS_KIND), parameter :: big = 2_MPI_ADDRESS_KIND**40
  integer :: rank

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call requests()
  call handle_arrays()
  call sentinels()
  call logicals()
  call strings()
  call ops()
  call errors()
  call attributes()
  call generalized_requests()
  if (rank == 0) call data_representations()
  call MPI_Finalize()

contains

  subroutine requests()
    integer, parameter :: many = 100
    integer, asynchronous :: got(many)
    type(MPI_Request) :: pending(many), persistent(1)
    type(MPI_Status) :: status, statuses(many)
    integer :: i, index, count, indices(many)
    integer(MPI_COUNT_KIND) :: large_count
    do i = 1, many
      call MPI_Irecv(got(i), 1, MPI_INTEGER, 0, i, MPI_COMM_SELF, pending(i))
    end do
    call MPI_Send(1, 1_MPI_COUNT_KIND, MPI_INTEGER, 0, 1, MPI_COMM_SELF)
    call MPI_Waitany(many, pending, index, status)
    call MPI_Get_count(status, MPI_BYTE, large_count)
    call check(index == 1 .and. status%MPI_TAG == 1 .and. large_count == 4, 'an index starts at 1')
    call MPI_Send(many, 1, MPI_INTEGER, 0, many, MPI_COMM_SELF)
    call MPI_Waitsome(many, pending, count, indices, statuses)
    call check(count == 1 .and. indices(1) == many, 'indices start at 1')
    call check(pending(many) == MPI_REQUEST_NULL .and. pending(2) /= MPI_REQUEST_NULL, 'only finished requests go')
    do i = 2, many - 1
      call MPI_Send(i, 1, MPI_INTEGER, 0, i, MPI_COMM_SELF)
    end do
    call MPI_Waitall(many, pending, MPI_STATUSES_IGNORE)
    call check(all(got == [(i, i = 1, many)]) .and. all(pending == MPI_REQUEST_NULL), 'Waitall')
    call MPI_Waitany(many, pending, index, MPI_STATUS_IGNORE)
    call check(index == MPI_UNDEFINED, 'MPI_UNDEFINED is no index')

    call MPI_Barrier_init(MPI_COMM_WORLD, MPI_INFO_NULL, persistent(1))
    pending(1) = persistent(1)
    call MPI_Startall(1, persistent)
    call MPI_Waitall(1, persistent, statuses)
    call check(persistent(1) == pending(1), 'a persistent request keeps its handle')
    call MPI_Request_free(persistent(1))
  end subroutine

  subroutine handle_arrays()
    integer, asynchronous :: sent(3), got(3)
    type(MPI_Datatype) :: types(3), parts(5), pair
    type(MPI_Request) :: request
    type(MPI_Comm) :: ring
    integer :: integers(3)
    integer(MPI_ADDRESS_KIND) :: places(2)
    sent = 10 * rank + [0, 1, 2]
    call MPI_Type_dup(MPI_INTEGER, types(1))
    types = types(1)
    call MPI_Ialltoallw(sent, [1, 1, 1], [0, 4, 8], types, got, [1, 1, 1], [0, 4, 8], types, MPI_COMM_WORLD, request)
    call MPI_Type_free(types(1))
    call MPI_Type_create_struct(2, [1, 1], [0_MPI_ADDRESS_KIND, 8_MPI_ADDRESS_KIND], [MPI_REAL, MPI_LOGICAL], pair)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    call check(all(got == rank + [0, 10, 20]), 'Ialltoallw outlives its arrays')
    parts = MPI_BYTE
    call MPI_Type_get_contents(pair, 3, 2, 5, integers, places, parts)
    call check(all(parts == [MPI_REAL, MPI_LOGICAL, MPI_BYTE, MPI_BYTE, MPI_BYTE]), 'an array of handles comes out')
    call MPI_Type_free(pair)

    call MPI_Cart_create(MPI_COMM_WORLD, 1, [3], [.true.], .false., ring)
    types = MPI_INTEGER
    places = [0, 4]
    call MPI_Neighbor_alltoallw(sent, [1, 1], places, types(:2), got, [1, 1], places, types(:2), ring)
    call check(all(got(:2) == [10 * modulo(rank - 1, 3) + 1, 10 * modulo(rank + 1, 3)]), 'Neighbor_alltoallw')
    call MPI_Comm_free(ring)
  end subroutine

  subroutine sentinels()
    integer, volatile :: x
    integer :: size
    integer(MPI_ADDRESS_KIND) :: address(1)
    type(MPI_Datatype) :: absolute
    type(c_ptr) :: detached
    x = rank + 1
    call MPI_Allreduce(MPI_IN_PLACE, x, 1, MPI_INTEGER, MPI_PROD, MPI_COMM_WORLD)
    call check(x == 6, 'MPI_IN_PLACE')
    x = rank
    call MPI_Get_address(x, address(1))
    call MPI_Type_create_hindexed(1, [1], address, MPI_INTEGER, absolute)
    call MPI_Type_commit(absolute)
    call MPI_Bcast(MPI_BOTTOM, 1, absolute, 2, MPI_COMM_WORLD)
    call check(x == 2, 'MPI_BOTTOM')
    call MPI_Type_free(absolute)
    call MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0)
    call MPI_Bsend(7, 1, MPI_INTEGER, 0, 0, MPI_COMM_SELF)
    call MPI_Recv(x, 1, MPI_INTEGER, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE)
    call MPI_Buffer_detach(detached, size)
    call check(x == 7 .and. MPI_STATUS_IGNORE%MPI_TAG == 0, 'MPI_BUFFER_AUTOMATIC')
    call MPI_Sizeof([1d0, 2d0], size)
    call check(size == 8, 'MPI_Sizeof')
  end subroutine

  subroutine logicals()
    type(MPI_Comm) :: comm
    logical :: periods(2), weighted, yes, no, is_set
    integer :: dims(2), coords(2), sources, destinations
    call MPI_Cart_create(MPI_COMM_WORLD, 2, [3, 1], [.false., .true.], .false., comm)
    call MPI_Cart_get(comm, 2, dims, periods, coords)
    call check(all(periods .eqv. [.false., .true.]) .and. c_size_of(comm%MPI_VAL) == 3, 'arrays of logicals')
    call MPI_Comm_free(comm)
    call MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, [rank], MPI_UNWEIGHTED, 1, [rank], MPI_UNWEIGHTED, &
                                        MPI_INFO_NULL, .false., comm)
    call MPI_Dist_graph_neighbors_count(comm, sources, destinations, weighted)
    call check(.not. weighted, 'MPI_UNWEIGHTED')
    call MPI_Comm_free(comm)
    call MPI_Abi_get_fortran_booleans(4, yes, no, is_set)
    call check(is_set .and. yes .and. .not. no, 'the C library knows the booleans')
  end subroutine

  subroutine strings()
    type(MPI_Info) :: info, copy
    character(len=MPI_MAX_INFO_KEY) :: key
    character(len=MPI_MAX_OBJECT_NAME) :: name
    character(len=12) :: text
    integer :: length, i, count
    logical :: found
    call MPI_Info_create(info)
    call MPI_Info_set(info, '  colour ', ' sea green  ')
    text = repeat('#', 12)
    length = 1000
    call MPI_Info_get_string(info, 'colour', length, text(:3), found)
    call check(found .and. length == 9 .and. text == 'sea#########', 'a value stays inside the actual string')
    length = 0
    call MPI_Info_get_string(info, 'colour', length, text, found)
    call check(length == 9 .and. text == 'sea#########', 'length 0 writes nothing')
    call MPI_Info_get_string(info, 'shape', length, text, found)
    call check(.not. found .and. length == 9 .and. text == 'sea#########', 'a missing key writes nothing')
    call MPI_Info_get_string(info, 'colour', length, text, found)
    call check(text == 'sea green', 'a value is padded')
    call MPI_Info_free(info)
    call MPI_Comm_set_name(MPI_COMM_SELF, ' alone  ')
    call MPI_Comm_get_name(MPI_COMM_SELF, name, length)
    call check(name == ' alone' .and. length == 6, 'a name keeps its leading blanks')

    call MPI_Get_hw_resource_info(info)
    call MPI_Info_create(copy)
    call MPI_Info_get_nkeys(info, count)
    do i = 0, count - 1
      call MPI_Info_get_nthkey(info, i, key)
      length = len(text)
      call MPI_Info_get_string(info, key, length, text, found)
      call MPI_Info_set(copy, key, text)
    end do
    call check(c_has_same_resources(copy%MPI_VAL) /= 0, 'the hardware keys are those of C')
    call MPI_Info_free(copy)
    call MPI_Info_free(info)
  end subroutine

  subroutine ops()
    type(MPI_Op) :: op(2)
    type(MPI_Datatype) :: pair
    integer :: got(2), i
    call MPI_Op_create(keep_left, .false., op(1))
    call MPI_Op_create_c(keep_left_large, .false., op(2))
    call MPI_Type_contiguous(2, MPI_INTEGER, pair)
    call MPI_Type_commit(pair)
    do i = 1, 2
      call MPI_Allreduce([rank + 1, rank + 2], got, 1, pair, op(i), MPI_COMM_WORLD)
      call check(all(got == [1, 2]), 'a user op gets a Fortran datatype')
      call MPI_Op_free(op(i))
    end do
    call MPI_Type_free(pair)
  end subroutine

  subroutine errors()
    type(MPI_Comm) :: comm
    type(MPI_Errhandler) :: handler
    type(MPI_Win) :: win
    integer, asynchronous :: array(8)
    integer :: ierror
    call MPI_Comm_dup(MPI_COMM_WORLD, comm)
    call MPI_Comm_create_errhandler(note_error, handler)
    call MPI_Comm_set_errhandler(comm, handler)
    call MPI_Errhandler_free(handler)
    call MPI_Send(array, 1, MPI_INTEGER, 3, 0, comm, ierror)
    call check(ierror == MPI_ERR_RANK .and. last_error == ierror .and. failed_comm == comm, 'an error handler')
    call MPI_Send(array(::2), 5, MPI_INTEGER, 0, 0, comm, ierror)
    call check(ierror == MPI_ERR_COUNT .and. last_error == ierror, 'a count past the end of a section')
    call MPI_Win_create(array(::2), 16_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, comm, win, ierror)
    call check(ierror == MPI_ERR_BUFFER .and. last_error == ierror, 'Win_create refuses a section')
    call MPI_Win_create_dynamic(MPI_INFO_NULL, comm, win)
    call MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN)
    call MPI_Win_attach(win, array(::2), 16_MPI_ADDRESS_KIND, ierror)
    call check(ierror == MPI_ERR_BUFFER, 'Win_attach refuses a section')
    call MPI_Win_attach(win, array(3:6), 16_MPI_ADDRESS_KIND, ierror)
    call check(ierror == MPI_SUCCESS, 'Win_attach takes a contiguous section')
    call MPI_Win_free(win)
    call MPI_Comm_free(comm)
  end subroutine

  subroutine attributes()
    type(MPI_Comm) :: comm
    integer :: key
    integer(MPI_ADDRESS_KIND) :: value
    logical :: found
    call MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, value, found)
    call check(found .and. value == huge(0), 'a predefined attribute is a value')
    call MPI_Comm_create_keyval(add_state, count_deletion, key, big)
    call MPI_Comm_set_attr(MPI_COMM_WORLD, key, big + 1)
    call MPI_Comm_dup(MPI_COMM_WORLD, comm)
    call check(c_read_attribute(comm%MPI_VAL, key, 8) == 2 * big + 1, 'C reads a copied attribute')
    call c_write_attribute(comm%MPI_VAL, key, 3 * big)
    call MPI_Comm_get_attr(comm, key, value, found)
    call check(value == 3 * big, 'Fortran reads the address that C stored')
    call MPI_Comm_free(comm)
    call MPI_Comm_delete_attr(MPI_COMM_WORLD, key)
    call check(deletions == 3, 'the delete callback')
    call MPI_Comm_free_keyval(key)
  end subroutine

  subroutine generalized_requests()
    type(MPI_Request) :: request
    type(MPI_Status) :: status
    logical :: cancelled
    call MPI_Grequest_start(query, release, cancel, 42_MPI_ADDRESS_KIND, request)
    call MPI_Cancel(request)
    call MPI_Grequest_complete(request)
    call MPI_Wait(request, status)
    call MPI_Test_cancelled(status, cancelled)
    call check(status%MPI_TAG == 42 .and. cancelled .and. frees == 42, 'a generalized request')
  end subroutine

  subroutine data_representations()
    type(MPI_File) :: file
    integer :: got(2)
    call MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL)
    call MPI_Register_datarep('shifted', MPI_CONVERSION_FN_NULL, write_shifted, four_bytes, 100_MPI_ADDRESS_KIND)
    call MPI_File_open(MPI_COMM_SELF, 'f08_test.data  ', MPI_MODE_CREATE + MPI_MODE_RDWR + MPI_MODE_DELETE_ON_CLOSE, &
                       MPI_INFO_NULL, file)
    call MPI_File_set_view(file, 0_MPI_OFFSET_KIND, MPI_INTEGER, MPI_INTEGER, 'shifted', MPI_INFO_NULL)
    call MPI_File_write(file, [1, 2], 2, MPI_INTEGER, MPI_STATUS_IGNORE)
    call MPI_File_read_at(file, 0_MPI_OFFSET_KIND, got, 2, MPI_INTEGER, MPI_STATUS_IGNORE)
    call check(all(got == [101, 102]), 'a data representation')
    call MPI_File_close(file)
  end subroutine
end program
