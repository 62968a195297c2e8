/* Groups, and the kernels that they become. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/standin/nccl/comm.h"

enum { MAX_MESSAGES = 256 };
static const off_t CHANNEL_BYTES = (off_t)4 << 30;

typedef struct message {
  envelope envelope;
  char *address;
  size_t bytes;
  int peer;
  enum { SEND, RECEIVE, COMBINE } action;
  bool in_turn; /* it waits for the receive before it */
  enum { WAITING, POSTED, DONE } state;
} message;

typedef struct kernel {
  ncclComm_t comm;
  CUstream stream;
  uint64_t number;
  bool resident;
  int count;
  message messages[MAX_MESSAGES];
} kernel;

static __thread struct {
  int depth;
  ncclResult_t error;
  kernel *kernel;
} group;

static size_t type_bytes(ncclDataType_t type) {
  static const size_t bytes[] = {
      [ncclInt8] = 1,   [ncclUint8] = 1,   [ncclInt32] = 4,   [ncclUint32] = 4, [ncclInt64] = 8,
      [ncclUint64] = 8, [ncclFloat16] = 2, [ncclFloat32] = 4, [ncclFloat64] = 8};
  return (size_t)type < HY_LENGTH(bytes) ? bytes[type] : 2; /* bfloat16 */
}

/* NCCL's type, C's, and one whose sums and products wrap. */
// clang-format off
#define NUMBERS(X) \
  X(ncclInt8, int8_t, uint32_t) X(ncclUint8, uint8_t, uint32_t) X(ncclInt32, int32_t, uint32_t) \
  X(ncclUint32, uint32_t, uint32_t) X(ncclInt64, int64_t, uint64_t) X(ncclUint64, uint64_t, uint64_t) \
  X(ncclFloat32, float, float) X(ncclFloat64, double, double)
// clang-format on

#define COMBINE_AS(name, T, Arithmetic)                                                          \
  case name:                                                                                     \
    for (size_t i = 0; i < bytes / sizeof(T); i++) {                                             \
      T a = ((T *)to)[i], b = ((const T *)from)[i];                                              \
      ((T *)to)[i] = how->op == ncclSum                     ? (T)((Arithmetic)a + (Arithmetic)b) \
                     : how->op == ncclProd                  ? (T)((Arithmetic)a * (Arithmetic)b) \
                     : (how->op == ncclMax ? a > b : a < b) ? a                                  \
                                                            : b;                                 \
    }                                                                                            \
    break;

static void combine(void *to, const void *from, size_t bytes, const envelope *how) {
  switch (how->type) {
    NUMBERS(COMBINE_AS)
    default:
      report("NCCL reductions of type %d are not modelled", how->type);
  }
}

/* The rest of this part runs on the GPU. */

static void move_payload(const struct ncclComm *comm, const message *item, const channel *through) {
  static uint64_t operand[8192];
  off_t start = (1 + (through - &comm->meeting->channels[0][0])) * CHANNEL_BYTES;
  for (size_t done = 0, part; done < item->bytes; done += part) {
    part = hy_min(item->bytes - done, item->action == COMBINE ? sizeof operand : 1 << 30);
    void *storage = standin_reach(item->address + done, &part);
    ssize_t moved = item->action == SEND
                        ? pwrite(comm->file, storage, part, start + done)
                        : pread(comm->file, item->action == COMBINE ? operand : storage, part, start + done);
    if (moved != (ssize_t)part) report("cannot move an NCCL message of %zu bytes", item->bytes);
    if (item->action == COMBINE) combine(storage, operand, part, &item->envelope);
  }
}

static void try_send(const struct ncclComm *comm, message *item) {
  channel *through = &comm->meeting->channels[comm->rank][item->peer];
  if (through->sent != through->received) return;
  if (item->state == WAITING) {
    move_payload(comm, item, through);
    through->envelope = item->envelope;
    through->sent++;
  }
  item->state++;
}

static void try_receive(const struct ncclComm *comm, message *item) {
  channel *through = &comm->meeting->channels[item->peer][comm->rank];
  if (through->sent == through->received) return;
  const envelope *sent = &through->envelope, *wanted = &item->envelope;
  if (strcmp(sent->call, wanted->call) != 0 || sent->count != wanted->count || sent->type != wanted->type ||
      sent->op != wanted->op || sent->root != wanted->root)
    report(
        "NCCL calls do not match: rank %d has %s of %zu (type %d, op %d, root %d), rank %d has %s of %zu "
        "(%d, %d, %d)",
        item->peer, sent->call, sent->count, sent->type, sent->op, sent->root, comm->rank, wanted->call,
        wanted->count, wanted->type, wanted->op, wanted->root);
  move_payload(comm, item, through);
  through->received++;
  item->state = DONE;
}

/* Messages keep their order in each channel. Returns whether all are done. */
static bool advance_messages(kernel *work) {
  uint32_t busy[2] = {0, 0};
  for (message *item = work->messages; item < work->messages + work->count; item++) {
    uint32_t *peers = &busy[item->action == SEND];
    if (item->state == DONE) continue;
    bool held = (*peers >> item->peer & 1) || (item->in_turn && item[-1].state != DONE);
    if (!held) (item->action == SEND ? try_send : try_receive)(work->comm, item);
    if (item->state != DONE) *peers |= 1U << item->peer;
  }
  return (busy[0] | busy[1]) == 0;
}

/* A kernel keeps its place on the GPU while it waits, so launches in opposite orders hang. */
static bool run_kernel(void *payload) {
  static long places = NONE;
  if (places == NONE) places = machine_number("STANDIN_NCCL_KERNELS", 1);
  kernel *work = payload;
  if (!work->resident) {
    if (places == 0 || work->comm->finished + 1 < work->number) return false;
    places--;
    work->resident = true;
  }
  if (!work->comm->aborted && (work->comm->failure != ncclSuccess || !advance_messages(work))) return false;
  places++;
  work->comm->finished++;
  return true;
}

/* Launches. */

/* A first send or receive waits, on the host, until the peer has made the matching call. */
static bool connect_peers(const kernel *work) {
  ncclComm_t comm = work->comm;
  bool connected = true;
  for (const message *item = work->messages; item < work->messages + work->count; item++) {
    bool sends = item->action == SEND;
    channel *through =
        &comm->meeting->channels[sends ? comm->rank : item->peer][sends ? item->peer : comm->rank];
    *(sends ? &through->sender_connected : &through->receiver_connected) = true;
    connected &= through->sender_connected && through->receiver_connected;
  }
  return connected;
}

static ncclResult_t launch(ncclComm_t comm) {
  kernel *work = comm->unlaunched;
  if (!connect_peers(work)) return ncclInProgress;
  work->number = ++comm->launched;
  if (comm->failure == ncclSuccess) comm->failure = standin_note("ncclKernel");
  CUcontext context;
  cuDevicePrimaryCtxRetain(&context, comm->device);
  cuCtxPushCurrent(context);
  CUresult result = standin_launch(work->stream, run_kernel, work,
                                   offsetof(kernel, messages) + work->count * sizeof(message));
  cuCtxPopCurrent(NULL);
  cuDevicePrimaryCtxRelease(comm->device);
  if (result != CUDA_SUCCESS) comm->launched--;
  comm->unlaunched = NULL;
  free(work);
  return result == CUDA_SUCCESS ? ncclSuccess : ncclUnhandledCudaError;
}

static bool matches_own_messages(const kernel *work) {
  int unmatched = 0;
  for (const message *item = work->messages; item < work->messages + work->count; item++)
    if (item->peer == work->comm->rank) unmatched += item->action == SEND ? 1 : -1;
  return unmatched == 0;
}

ncclResult_t ncclGroupStart(void) {
  if (group.depth++ == 0) group.error = ncclSuccess;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd(void) {
  if (group.depth == 0) return ncclInvalidUsage;
  if (--group.depth > 0) return group.error;
  if (group.error == ncclSuccess) group.error = standin_note(__func__);
  kernel *work = group.kernel;
  group.kernel = NULL;
  if (group.error == ncclSuccess && work != NULL && !matches_own_messages(work))
    group.error = ncclInvalidUsage;
  if (group.error != ncclSuccess || work == NULL) {
    free(work);
    return group.error;
  }
  work->comm->unlaunched = work;
  return comm_begin(work->comm, launch);
}

/* Every operation opens a group of its own. Returns whether it has messages to add. */
static bool begin(const char *call, ncclComm_t comm, int rank, bool empty, cudaStream_t stream) {
  ncclGroupStart();
  if (group.error == ncclSuccess) group.error = standin_note(call);
  if (group.error == ncclSuccess && (comm == NULL || rank < 0 || rank >= comm->size))
    group.error = ncclInvalidArgument;
  if (group.error != ncclSuccess || empty) return false;
  if (group.kernel == NULL) {
    group.kernel = calloc(1, sizeof *group.kernel);
    if (group.kernel == NULL) report("out of host memory");
    group.kernel->comm = comm;
    group.kernel->stream = stream;
  }
  if (group.kernel->comm != comm || group.kernel->stream != stream)
    report("NCCL groups of several streams or communicators are not modelled");
  return true;
}

static message *add(int action, int peer, const void *address, size_t index, const envelope *about) {
  if (group.kernel->count == MAX_MESSAGES) report("an NCCL group has more than %d messages", MAX_MESSAGES);
  size_t bytes = about->count * type_bytes(about->type);
  if ((uintptr_t)address % type_bytes(about->type) != 0)
    report("%s got the misaligned address %p", about->call, address);
  message *item = &group.kernel->messages[group.kernel->count++];
  *item = (message){*about, (char *)address + index * bytes, bytes, peer, action, false, WAITING};
  return item;
}

/* NCCL promises no order of summation, so it changes from call to call. */
static void add_reduction(ncclComm_t comm, void *result, const envelope *about, bool takes_part) {
  int first = comm->reductions++ % comm->size;
  for (int i = 0; takes_part && i < comm->size; i++)
    add(i == 0 ? RECEIVE : COMBINE, (first + i) % comm->size, result, 0, about)->in_turn = i > 0;
}

/* Buffers either lie apart, or the part is the piece of the whole that belongs to this rank. */
static void check_overlap(const char *call, const void *part, const void *whole, size_t bytes, int index,
                          int parts) {
  uintptr_t start = (uintptr_t)whole, at = (uintptr_t)part;
  if (at != start + index * bytes && at < start + parts * bytes && start < at + bytes)
    report("the buffers of %s overlap", call);
}

ncclResult_t ncclSend(const void *from, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  if (begin(__func__, comm, peer, false, stream))
    add(SEND, peer, from, 0, &(envelope){"a transfer", count, type, 0, 0});
  return ncclGroupEnd();
}

ncclResult_t ncclRecv(void *to, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  if (begin(__func__, comm, peer, false, stream))
    add(RECEIVE, peer, to, 0, &(envelope){"a transfer", count, type, 0, 0});
  return ncclGroupEnd();
}

ncclResult_t ncclBroadcast(const void *from, void *to, size_t count, ncclDataType_t type, int root,
                           ncclComm_t comm, cudaStream_t stream) {
  if (!begin(__func__, comm, root, count == 0, stream)) return ncclGroupEnd();
  envelope about = {"ncclBroadcast", count, type, 0, root};
  for (int peer = 0; comm->rank == root && peer < comm->size; peer++) add(SEND, peer, from, 0, &about);
  add(RECEIVE, root, to, 0, &about);
  return ncclGroupEnd();
}

ncclResult_t ncclAllGather(const void *from, void *to, size_t count, ncclDataType_t type, ncclComm_t comm,
                           cudaStream_t stream) {
  if (!begin(__func__, comm, 0, count == 0, stream)) return ncclGroupEnd();
  check_overlap(__func__, from, to, count * type_bytes(type), comm->rank, comm->size);
  envelope about = {"ncclAllGather", count, type, 0, 0};
  for (int peer = 0; peer < comm->size; peer++) add(SEND, peer, from, 0, &about);
  for (int peer = 0; peer < comm->size; peer++) add(RECEIVE, peer, to, peer, &about);
  return ncclGroupEnd();
}

ncclResult_t ncclReduce(const void *from, void *to, size_t count, ncclDataType_t type, ncclRedOp_t op,
                        int root, ncclComm_t comm, cudaStream_t stream) {
  if (!begin(__func__, comm, root, count == 0, stream)) return ncclGroupEnd();
  envelope about = {"ncclReduce", count, type, op, root};
  add(SEND, root, from, 0, &about);
  add_reduction(comm, to, &about, comm->rank == root);
  return ncclGroupEnd();
}

ncclResult_t ncclAllReduce(const void *from, void *to, size_t count, ncclDataType_t type, ncclRedOp_t op,
                           ncclComm_t comm, cudaStream_t stream) {
  if (!begin(__func__, comm, 0, count == 0, stream)) return ncclGroupEnd();
  check_overlap(__func__, from, to, count * type_bytes(type), 0, 1);
  envelope about = {"ncclAllReduce", count, type, op, 0};
  for (int peer = 0; peer < comm->size; peer++) add(SEND, peer, from, 0, &about);
  add_reduction(comm, to, &about, true);
  return ncclGroupEnd();
}

ncclResult_t ncclReduceScatter(const void *from, void *to, size_t count, ncclDataType_t type, ncclRedOp_t op,
                               ncclComm_t comm, cudaStream_t stream) {
  if (!begin(__func__, comm, 0, count == 0, stream)) return ncclGroupEnd();
  check_overlap(__func__, to, from, count * type_bytes(type), comm->rank, comm->size);
  envelope about = {"ncclReduceScatter", count, type, op, 0};
  for (int peer = 0; peer < comm->size; peer++) add(SEND, peer, from, peer, &about);
  add_reduction(comm, to, &about, true);
  return ncclGroupEnd();
}
