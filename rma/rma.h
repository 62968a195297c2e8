/* rma/rma.h: the calls of one-sided communication (MPI-5.0 chapter 12).
 * A call checks its own ranks, sizes, assertions and ops. An `info` may be NULL.
 * Threads: the caller holds the lock of the window's worker. */
#pragma once
#include "runtime/datatype/op.h"
#include "runtime/object/kinds/comm.h"
#include "runtime/p2p/request.h"

/* Starts with a hy_scope. */
typedef struct hy_win hy_win;

int hy_alloc_mem(int64_t size, const hy_info *info, void *baseptr);
int hy_free_mem(void *base);

/* A constructor that fails on one rank fails on all. */
int hy_win_create(void *base, int64_t size, int64_t disp_unit, const hy_info *info, hy_comm *comm,
                  hy_win **out);
int hy_win_allocate(int64_t size, int64_t disp_unit, const hy_info *info, hy_comm *comm, void *baseptr,
                    hy_win **out);
int hy_win_allocate_shared(int64_t size, int64_t disp_unit, const hy_info *info, hy_comm *comm, void *baseptr,
                           hy_win **out);
int hy_win_create_dynamic(const hy_info *info, hy_comm *comm, hy_win **out);
int hy_win_free(hy_win **handle);
int hy_win_attach(hy_win *win, void *base, int64_t size);
int hy_win_detach(hy_win *win, const void *base);

int hy_win_shared_query(hy_win *win, int rank, int64_t *size, int64_t *disp_unit, void *baseptr);
int hy_win_get_group(const hy_win *win, hy_group **out);
int hy_win_set_info(hy_win *win, const hy_info *info);
int hy_win_get_info(const hy_win *win, hy_info **out);

int hy_win_fence(int assertions, hy_win *win);
int hy_win_post(hy_group *group, int assertions, hy_win *win);
int hy_win_start(hy_group *group, int assertions, hy_win *win);
int hy_win_complete(hy_win *win);
int hy_win_wait(hy_win *win);
int hy_win_test(hy_win *win, int *flag);

int hy_win_lock(int lock_type, int rank, int assertions, hy_win *win);
int hy_win_unlock(int rank, hy_win *win);
int hy_win_lock_all(int assertions, hy_win *win);
int hy_win_unlock_all(hy_win *win);
int hy_win_flush(int rank, hy_win *win);
int hy_win_flush_all(hy_win *win);
int hy_win_flush_local(int rank, hy_win *win);
int hy_win_flush_local_all(hy_win *win);
int hy_win_sync(hy_win *win);

/* (rank, disp, count, type) name the target's data. MPI_NO_OP ignores the origin's arguments, so a call that
 * takes that op gets them unchecked. */
int hy_put(const hy_buffer *origin, int rank, int64_t disp, int64_t count, hy_type *type, hy_win *win);
int hy_get(const hy_buffer *origin, int rank, int64_t disp, int64_t count, hy_type *type, hy_win *win);
int hy_accumulate(const hy_buffer *origin, int rank, int64_t disp, int64_t count, hy_type *type, hy_op *op,
                  hy_win *win);
int hy_get_accumulate(const void *origin_addr, int64_t origin_count, MPI_Datatype origin_datatype,
                      const hy_buffer *result, int rank, int64_t disp, int64_t count, hy_type *type,
                      hy_op *op, hy_win *win);
int hy_fetch_and_op(const void *origin_addr, void *result_addr, hy_type *type, int rank, int64_t disp,
                    hy_op *op, hy_win *win);
int hy_compare_and_swap(const void *origin_addr, const void *compare_addr, void *result_addr, hy_type *type,
                        int rank, int64_t disp, hy_win *win);

int hy_rput(const hy_buffer *origin, int rank, int64_t disp, int64_t count, hy_type *type, hy_win *win,
            hy_request **out);
int hy_rget(const hy_buffer *origin, int rank, int64_t disp, int64_t count, hy_type *type, hy_win *win,
            hy_request **out);
int hy_raccumulate(const hy_buffer *origin, int rank, int64_t disp, int64_t count, hy_type *type, hy_op *op,
                   hy_win *win, hy_request **out);
int hy_rget_accumulate(const void *origin_addr, int64_t origin_count, MPI_Datatype origin_datatype,
                       const hy_buffer *result, int rank, int64_t disp, int64_t count, hy_type *type,
                       hy_op *op, hy_win *win, hy_request **out);
