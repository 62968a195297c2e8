/* Connecting and disconnecting groups. Once their roots have met at a port, the rest is as for any
 * inter-communicator. */
#include <sys/socket.h>

#include "coll/calls/internal.h"
#include "coll/comm/create.h"
#include "coll/comm/dynamic/dynamic.h"
#include "coll/comm/dynamic/port.h"
#include "runtime/base/settings.h"
#include "runtime/base/system/clock.h"
#include "runtime/object/check.h"
#include "runtime/object/errors/errhandler.h"
#include "runtime/object/kinds/info.h"
#include "transports/transports.h"

typedef int meet_function(const char *port_name, int64_t deadline_ns, hy_meeting *out);

/* The info key "timeout" gives seconds; 0 means no limit. */
static int meet_with_timeout(meet_function *meet, const char *port_name, MPI_Info handle, int64_t seconds,
                             hy_meeting *out) {
  hy_info *info = hy_object_from_handle(handle, HY_KIND_INFO);
  int err = handle == MPI_INFO_NULL ? MPI_SUCCESS
                                    : hy_check_object("info", handle, info, HY_KIND_INFO, MPI_ERR_INFO);
  if (err != MPI_SUCCESS) return err;
  seconds = hy_info_number(info, "timeout", seconds);
  return meet(port_name,
              seconds > 0 && seconds < INT32_MAX ? hy_clock_ns() + seconds * 1000000000 : HY_FOREVER, out);
}

static int connect_groups(meet_function *meet, const char *port_name, MPI_Info info, int64_t seconds,
                          int root, hy_comm *comm, hy_comm **out) {
  hy_meeting meeting = {0};
  int err = comm->rank == root ? meet_with_timeout(meet, port_name, info, seconds, &meeting) : MPI_SUCCESS;
  return hy_intercomm_join(comm, root, err, meeting.peer, meeting.connection_id, out);
}

int hy_comm_accept(const char *port_name, MPI_Info info, int root, hy_comm *comm, hy_comm **out) {
  return connect_groups(hy_port_accept, port_name, info, 0, root, comm, out);
}

int hy_comm_connect(const char *port_name, MPI_Info info, int root, hy_comm *comm, hy_comm **out) {
  return connect_groups(hy_port_connect, port_name, info, hy_settings.connect_timeout, root, comm, out);
}

/* It takes no communicator, so threads may call it at once, and programs that use only sessions too. */
int hy_comm_join(int fd, hy_comm **out) {
  int type = 0;
  if (getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}) != 0 || type != SOCK_STREAM)
    return hy_fail(MPI_ERR_ARG, "fd is %d, which is not a stream socket", fd);
  hy_meeting meeting = {0};
  hy_errhandler *errhandler = hy_comm_self != NULL ? hy_comm_self->scope.errhandler : NULL;
  hy_group *alone = NULL;
  hy_comm *local = NULL;
  int err = hy_port_meet(fd, HY_FOREVER, &meeting);
  if (err == MPI_SUCCESS && errhandler == NULL) err = hy_errhandler_initial(&errhandler);
  if (err == MPI_SUCCESS) err = hy_group_create(NULL, 1, &hy_peers.self, &alone);
  if (err != MPI_SUCCESS) return err;
  err = hy_comm_assemble(alone, NULL, hy_context_derive(HY_DOMAIN_JOIN, meeting.connection_id, 0), errhandler,
                         &local);
  hy_object_release(&alone->object);
  if (err != MPI_SUCCESS) return err;
  err = hy_intercomm_join(local, 0, MPI_SUCCESS, meeting.peer, meeting.connection_id, out);
  hy_object_release(&local->scope.object);
  return err;
}

static void mark_disconnected(const hy_group *group) {
  for (int i = 0; group != NULL && i < group->size; i++) {
    hy_foreign_peer *other = hy_peer_foreign(group->peers[i]);
    if (other != NULL) other->disconnected = true;
  }
}

/* Past the first barrier, the others have received all that they will. The second keeps them here until the
 * network has finished making the connections, which would fail once they exit. */
int hy_comm_disconnect(hy_comm **comm) {
  if (*comm == hy_comm_world || *comm == hy_comm_self) return hy_comm_free(comm); /* which refuses */
  int err = hy_coll_barrier(*comm);
  if (err != MPI_SUCCESS) return err;
  mark_disconnected((*comm)->group);
  mark_disconnected((*comm)->remote_group);
  if (hy_peers.has_foreign) {
    hy_transports_flush();
    err = hy_coll_barrier(*comm);
  }
  if (err != MPI_SUCCESS) return err;
  return hy_comm_free(comm);
}
