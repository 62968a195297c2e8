! A plug-in for plugin_host.c, on 2 ranks. It passes each sentinel where a variable would have another effect.
subroutine use_sentinels() bind(c)
#ifdef USE_MPI
  USE_MPI
#endif
  use, intrinsic :: iso_c_binding, only: c_ptr
  implicit none
#ifndef USE_MPI
  include 'mpif.h'
#endif
#ifdef F08
#define HANDLE(kind) type(kind)
#define TAG_OF(status) status%MPI_TAG
#define TAG_OF_FIRST(statuses) statuses(1)%MPI_TAG
  type(c_ptr) :: detached
#else
#define HANDLE(kind) integer
#define TAG_OF(status) status(MPI_TAG)
#define TAG_OF_FIRST(statuses) statuses(MPI_TAG, 1)
  integer :: detached
#endif
  HANDLE(MPI_Comm) :: graph, children
  HANDLE(MPI_Datatype) :: absolute
  HANDLE(MPI_Request) :: requests(1)
  integer, volatile :: x
  integer :: y, ierror, none(1), sources, destinations, bytes
  integer(MPI_ADDRESS_KIND) :: address(1)
  logical :: weighted
  character(len=*), parameter :: host = './host'

  x = 1
  call MPI_Allreduce(MPI_IN_PLACE, x, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, ierror)
  if (x /= 2) error stop 'MPI_IN_PLACE'

  call MPI_Get_address(x, address(1), ierror)
  call MPI_Type_create_hindexed(1, [1], address, MPI_INTEGER, absolute, ierror)
  call MPI_Type_commit(absolute, ierror)
  call MPI_Sendrecv(MPI_BOTTOM, 1, absolute, 0, 7, y, 1, MPI_INTEGER, 0, 7, MPI_COMM_SELF, MPI_STATUS_IGNORE, ierror)
  call MPI_Type_free(absolute, ierror)
  if (y /= 2) error stop 'MPI_BOTTOM'
  if (TAG_OF(MPI_STATUS_IGNORE) == 7) error stop 'MPI_STATUS_IGNORE'

  call MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0, ierror)
  call MPI_Bsend(y, 1, MPI_INTEGER, 0, 7, MPI_COMM_SELF, ierror)
  call MPI_Irecv(x, 1, MPI_INTEGER, 0, 7, MPI_COMM_SELF, requests(1), ierror)
  call MPI_Waitall(1, requests, MPI_STATUSES_IGNORE, ierror)
  call MPI_Buffer_detach(detached, bytes, ierror)
  if (TAG_OF_FIRST(MPI_STATUSES_IGNORE) == 7) error stop 'MPI_STATUSES_IGNORE'

  none = 0
  call MPI_Dist_graph_create_adjacent(MPI_COMM_SELF, 0, none, MPI_UNWEIGHTED, 0, none, MPI_UNWEIGHTED, &
                                      MPI_INFO_NULL, .false., graph, ierror)
  call MPI_Dist_graph_neighbors_count(graph, sources, destinations, weighted, ierror)
  call MPI_Comm_free(graph, ierror)
  if (weighted) error stop 'MPI_UNWEIGHTED'
  call MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN, ierror)
  call MPI_Dist_graph_create_adjacent(MPI_COMM_SELF, 1, none, MPI_WEIGHTS_EMPTY, 1, none, MPI_WEIGHTS_EMPTY, &
                                      MPI_INFO_NULL, .false., graph, ierror)
  if (ierror == MPI_SUCCESS) error stop 'MPI_WEIGHTS_EMPTY'
  call MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL, ierror)

  ! The child fails if it gets any argument.
  MPI_ERRCODES_IGNORE = 7
  call MPI_Comm_spawn(host, MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, children, MPI_ERRCODES_IGNORE, ierror)
  call MPI_Comm_disconnect(children, ierror)
  call MPI_Comm_spawn_multiple(1, [host], MPI_ARGVS_NULL, [1], [MPI_INFO_NULL], 0, MPI_COMM_WORLD, children, &
                               MPI_ERRCODES_IGNORE, ierror)
  call MPI_Comm_disconnect(children, ierror)
  if (MPI_ERRCODES_IGNORE(1) /= 7) error stop 'MPI_ERRCODES_IGNORE'
end subroutine
