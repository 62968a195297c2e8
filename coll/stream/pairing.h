/* coll/stream/pairing.h: one side of a message that is matched once and then repeated from a stream.
 * The sender proposes, the receiver offers a mailbox in its device memory, and the sender says whether it
 * could map that. If so, the message is direct: the sender's stream packs into the mailbox, the receiver's
 * unpacks, and flags keep them in step (runtime/memory/rounds.h). Otherwise the engine relays it, on a
 * context of the pair's own. Ownership: the program owns it. It is also the request that the engine runs for
 * a relayed message. Threads:   the caller holds the process lock. */
#pragma once
#include "coll/stream/program.h"
#include "runtime/diagnosis/stall.h"
#include "runtime/p2p/transfer.h"

typedef struct hy_pairing hy_pairing;

typedef struct hy_pairing_terms {
  bool sending;
  bool synchronous; /* a relayed send is to wait for its receive */
  bool exact;       /* a receive takes no shorter message */
  bool partitioned; /* kernels move the data, so a start copies nothing */
  int partitions;
  hy_buffer data; /* the program holds its datatype */
  hy_comm *comm;
  int rank;
  hy_envelope envelope; /* sides with the same one pair up in the order of their opening */
  hy_stall about;       /* for the report on a hang */
} hy_pairing_terms;

/* It does not wait, and adds to the program's set-up. */
int hy_pairing_open(hy_program *program, const hy_pairing_terms *terms, hy_pairing **out);
/* Waits for the other side. Both fail if their sizes do not fit. */
int hy_pairing_settle(hy_pairing *pairing);

bool hy_is_pairing(const hy_request *request);

/* The rest is for one that is settled. */
int64_t hy_pairing_bytes(const hy_pairing *pairing);
/* Adds the message to the program's last phase. A partitioned one must be direct. */
int hy_pairing_add(hy_pairing *pairing);

/* What kernels need of a direct message. */
typedef struct hy_mailbox {
  hy_stream_span slots;
  hy_round_side side;
  int parts;          /* the sender's partitions */
  uint32_t *arrivals; /* for each, the latest round in which it arrived */
} hy_mailbox;
/* NULL for a relayed message. */
const hy_mailbox *hy_pairing_mailbox(const hy_pairing *pairing);
