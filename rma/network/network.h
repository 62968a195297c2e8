/* rma/network/network.h: accesses that the network card carries out at the target, with no help from its CPU.
 * A window uses them, on all its members or on none, if it spans nodes and the network has RDMA. Each member
 * then registers a table that holds its lock and the keys to its regions, which origins read by RDMA.
 * Threads: the caller holds the lock of the window's worker. The origin's calls may wait. */
#pragma once
#include "rma/access/operation.h"
#include "rma/window/directory.h"

/* Collective. It decides whether the window uses RDMA, and sets win->network and win->network_atomics. */
int hy_network_start(hy_win *win);
/* Call once no member uses the window, and its regions are gone. */
void hy_network_stop(hy_win *win);

/* The target's side of the table, in table.c. */

/* Registers the region unless it is already. Returns whether it has a key. */
bool hy_network_register(const hy_win *win, hy_local_region *region);
/* Lists a new region in the table, if there is room and it can be registered. */
void hy_network_publish(hy_win *win, hy_local_region *region);
void hy_network_withdraw(hy_win *win, const hy_local_region *region);
/* Waits until every origin that has read the table has reported which keys it took. */
void hy_network_await_readers(const hy_win *win);
/* Sends the origin the key to the table. */
void hy_network_send_table_key(hy_member *origin);

/* The origin's side. */

void hy_network_take_table_key(hy_member *target, const void *key, size_t bytes);
/* Looks for the address in the target's table. If it is there, target->regions has it afterwards, with the
 * network's key. */
void hy_network_look_up(hy_member *target, int64_t address);
/* Applies an atomic operation to the word that holds the target's lock, and returns its old value. */
uint64_t hy_network_update_lock(hy_member *target, hy_atomic_op op, uint64_t operand, uint64_t compare);
uint64_t hy_network_read_lock(hy_member *target);
/* Makes progress for that long. It is for a waiter whom nobody will wake. */
void hy_network_pause(int64_t ns);

/* Puts and gets, in transfer.c. The region holds all the data. */

/* NULL, or the reason why the access should be a request. */
const char *hy_network_refuse(const hy_rma_call *call, const hy_remote_region *remote);
int hy_network_transfer(const hy_rma_call *call, hy_remote_region *remote);

/* Accumulates under win->network_atomics, in atomic.c. */

bool hy_network_has_atomics_for(const hy_type *basic);
/* These two are for accumulates of such a type. The first waits for this process's earlier ones on the same
 * data, since the network keeps no order, and they may have taken another path. */
void hy_network_order(const hy_rma_call *call);
/* Returns false, having done nothing, if the network lacks the op or the target is not aligned host memory.
 * Otherwise it sets *err, which may be HY_PENDING. */
bool hy_network_try_accumulate(const hy_rma_call *call, int *err);
