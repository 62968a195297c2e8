/* coll/comm/split_type.h: MPI_Comm_split_type (MPI-5.0 7.4.2). Threads: the caller holds all locks. */
#pragma once
#include "runtime/object/kinds/comm.h"

/* `info` may be NULL. An unguided split writes the type that it chose into it. */
int hy_comm_split_type(hy_comm *comm, int split_type, int key, hy_info *info, hy_comm **out);
