/* tests/standin/nccl/comm.h: libnccl.so.2, on top of the stand-in's driver. The ranks of a communicator share
 * a file with one channel for each ordered pair, and every operation is a set of messages. A message has no
 * tag: it meets the peer's next receive, and any mismatch is reported. Calls block where the real ones do,
 * and a kernel ends only when its peers have run theirs. On a nonblocking communicator such calls advance
 * only in ncclCommGetAsyncError. */
#pragma once
#include "tests/standin/machine.h"
#include "tests/standin/standin.h"

#pragma GCC visibility push(default)
#include <nccl.h>
#pragma GCC visibility pop

enum { MAX_RANKS = 32, NAP_US = 200 };

/* What both ends of a message must agree on. */
typedef struct envelope {
  char call[24];
  size_t count;
  ncclDataType_t type;
  ncclRedOp_t op;
  int root;
} envelope;

typedef struct channel {
  _Atomic uint64_t sent, received;
  _Atomic bool sender_connected, receiver_connected;
  envelope envelope;
} channel;

typedef struct member {
  CUuuid gpu;
  char host[64];
} member;

typedef struct meeting {
  _Atomic int joined, left;
  member members[MAX_RANKS];
  channel channels[MAX_RANKS][MAX_RANKS]; /* by sender and receiver */
} meeting;

struct ncclComm {
  meeting *meeting;
  int file, rank, size;
  int id_file; /* through which the others find the meeting, if this process made the id; otherwise -1 */
  CUdevice device;
  uint64_t reductions;
  _Atomic uint64_t launched, finished;
  _Atomic bool aborted, in_use;
  bool blocking, finalized;
  ncclResult_t (*unfinished)(ncclComm_t comm); /* advances the call that is in progress, or is NULL */
  struct kernel *unlaunched;
  _Atomic ncclResult_t failure; /* planned for "ncclKernel": its kernels stall until it is aborted */
};

/* Begins a call that lasts for as long as `advance` returns ncclInProgress. */
ncclResult_t comm_begin(ncclComm_t comm, ncclResult_t (*advance)(ncclComm_t comm));
