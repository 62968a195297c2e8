/* coll/comm/dynamic/dynamic.h: the calls that join separately started processes (MPI-5.0 11.8 to 11.10).
 * The entry points do not check the arguments that are significant only at the root, so these functions do.
 * Ownership: *out is a new reference.
 * Threads:   the caller holds all locks. */
#pragma once
#include "runtime/object/kinds/comm.h"

int hy_open_port(char *port_name);
int hy_close_port(const char *port_name);
int hy_comm_accept(const char *port_name, MPI_Info info, int root, hy_comm *comm, hy_comm **out);
int hy_comm_connect(const char *port_name, MPI_Info info, int root, hy_comm *comm, hy_comm **out);
int hy_comm_join(int fd, hy_comm **out);
int hy_comm_disconnect(hy_comm **comm);

int hy_comm_spawn(const char *command, char **argv, int maxprocs, MPI_Info info, int root, hy_comm *comm,
                  hy_comm **out, int *errcodes);
int hy_comm_spawn_multiple(int count, char **commands, char ***argvs, const int *maxprocs,
                           const MPI_Info *infos, int root, hy_comm *comm, hy_comm **out, int *errcodes);
/* The last step of MPI_Init. In a spawned job it is collective, and makes the parent communicator. */
int hy_comm_meet_parent(void);
bool hy_comm_is_spawned(void);
int hy_comm_get_parent(hy_comm **out);
