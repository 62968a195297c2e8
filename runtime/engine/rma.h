/* runtime/engine/rma.h: what a transport provides for reaching another process's memory over a network.
 * The owner registers memory, and sends the packed key to a peer by any means. The peer opens it, and names
 * the memory by the key and the owner's addresses.
 * Ownership: peers stop using their keys before the owner deregisters the memory.
 * Threads:   the caller holds the lock of the endpoint's worker. A key belongs to that worker. */
#pragma once
#include "runtime/memory/memory.h"

struct hy_endpoint;
typedef struct hy_remote_key hy_remote_key;

/* Keeps a local buffer ready for the network. The handle is NULL if there is nothing to undo. */
typedef struct hy_pin {
  void *handle;
  int64_t bytes;
} hy_pin;

/* Zeroed means that there is none. */
typedef struct hy_registration {
  hy_pin pin;
  void *packed_key; /* plain bytes */
  size_t key_bytes;
} hy_registration;

typedef enum hy_atomic_op {
  HY_ATOMIC_ADD,
  HY_ATOMIC_AND,
  HY_ATOMIC_OR,
  HY_ATOMIC_XOR,
  HY_ATOMIC_SWAP,
  HY_ATOMIC_COMPARE_SWAP,
} hy_atomic_op;

typedef union hy_atomic_word {
  uint32_t narrow;
  uint64_t wide;
} hy_atomic_word;

/* An operation on one aligned integer of host memory. It is atomic against the transport's other atomic
 * operations, and not against those of a CPU. */
typedef struct hy_atomic {
  hy_atomic_op op;
  int bytes; /* 4 or 8 */
  hy_atomic_word operand;
  hy_atomic_word compare; /* for HY_ATOMIC_COMPARE_SWAP */
  hy_atomic_word old;     /* the result */
} hy_atomic;

typedef struct hy_rma_calls {
  /* Returns false for memory that cannot be registered, such as read-only pages. */
  bool (*register_memory)(void *address, int64_t bytes, hy_memory memory, hy_registration *out);
  void (*deregister)(const hy_registration *registration);
  /* The owner may also be on this node, or this process. Returns NULL if the key cannot be used. */
  hy_remote_key *(*open_key)(struct hy_endpoint *owner, const void *packed_key);
  void (*close_key)(hy_remote_key *key);

  /* These follow the HY_PENDING rule, and may take effect in any order. The span is contiguous, and its pin
   * may be NULL. A put completes when its source is free, and a flush when the earlier puts to that peer have
   * arrived. */
  int (*put)(hy_remote_key *key, uint64_t address, const hy_span *from, const hy_pin *pin, int64_t bytes,
             hy_completion *done);
  int (*get)(hy_remote_key *key, uint64_t address, const hy_span *to, const hy_pin *pin, int64_t bytes,
             hy_completion *done);
  int (*atomic)(hy_remote_key *key, uint64_t address, hy_atomic *atomic, hy_completion *done);
  int (*flush)(struct hy_endpoint *owner, hy_completion *done);

  /* Readies a buffer for puts and gets. If that returns false, as for read-only pages, the data must pass
   * through a buffer of the library's own, which needs no pin. */
  bool (*pin)(const hy_span *local, int64_t bytes, hy_pin *out);
  void (*unpin)(const hy_pin *pin);
  /* Whether the owner's CPU carries the operations out, as it does over TCP. */
  bool (*is_emulated)(void);
  /* Whether `atomic` needs the owner's CPU no more than puts and gets do. */
  bool (*has_atomics)(void);
} hy_rma_calls;
