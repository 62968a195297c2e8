/* One-sided cases. The first rank of a pair is the origin. Unless the case is about another kind of epoch,
 * the window stays under MPI_Win_lock_all and each round ends with a flush, while the target waits inside
 * MPI. */
#include <string.h>

#include "kinds.h"

enum { WORD = 8, PUTS_IN_FLIGHT = 64 };

static struct {
  MPI_Win win;
  char *memory;
  int64_t bytes;
  MPI_Aint base; /* the displacement of the partner's memory */
  MPI_Datatype strided;
  MPI_Group partner;
} w;

static bool stays_locked(const bench *b) { return b->row->variant < LOCK; }

static bool gets(const bench *b) { return b->row->variant == GET || b->row->variant == GET_STRIDED; }

static bool is_strided(const bench *b) {
  return b->row->variant == PUT_STRIDED || b->row->variant == GET_STRIDED;
}

static void open_window(bench *b) {
  char **exposed = gets(b) ? &b->send : &b->receive;
  w.base = 0;
  if (b->row->detail == ALLOCATED)
    MPI_Win_allocate(w.bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, exposed, &w.win);
  if (b->row->detail == CREATED) MPI_Win_create(*exposed, w.bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &w.win);
  w.memory = *exposed;
  if (b->row->detail != DYNAMIC) return;
  MPI_Aint mine = 0;
  MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &w.win);
  MPI_Win_attach(w.win, w.memory, w.bytes);
  MPI_Get_address(w.memory, &mine);
  MPI_Sendrecv(&mine, 1, MPI_AINT, b->partner, 0, &w.base, 1, MPI_AINT, b->partner, 0, MPI_COMM_WORLD,
               MPI_STATUS_IGNORE);
}

static const char *rma_open(bench *b) {
  int operation = b->row->variant;
  if (b->ranks < 2) return BENCH_NEEDS_PAIR;
  if (b->any_device && b->row->detail == ALLOCATED) return "has a window in host memory";
  if (b->bytes < WORD) return "needs 8 bytes";
  if (operation == PUT_MANY && b->bytes > (1 << 30) / PUTS_IN_FLIGHT) return "would need a buffer over 1 GB";
  b->reals = operation == ACCUMULATE;
  b->operations = operation == PUT_MANY ? PUTS_IN_FLIGHT : 1;
  w.bytes = b->reals ? b->bytes / WORD * WORD : b->bytes * b->operations;
  if (operation == FETCH_AND_OP || operation == COMPARE_AND_SWAP) w.bytes = WORD;
  if (is_strided(b)) w.bytes = bench_shape_create(b, STRIDED, WORD, &w.strided);
  bench_use_buffers(b, w.bytes, w.bytes);
  open_window(b);
  MPI_Group world;
  MPI_Comm_group(MPI_COMM_WORLD, &world);
  MPI_Group_incl(world, b->partner != MPI_PROC_NULL, &b->partner, &w.partner);
  MPI_Group_free(&world);
  if (stays_locked(b)) MPI_Win_lock_all(0, w.win);
  return NULL;
}

static void put(const bench *b, int64_t offset) {
  MPI_Put(b->send + offset, (int)b->bytes, MPI_BYTE, b->partner, w.base + offset, (int)b->bytes, MPI_BYTE,
          w.win);
}

static void operate(const bench *b) {
  int count = (int)w.bytes;
  int64_t untouched = 0, old = 0;
  memset(&untouched, BENCH_UNTOUCHED, sizeof untouched);
  switch (b->row->variant) {
    case GET:
      MPI_Get(b->receive, count, MPI_BYTE, b->partner, w.base, count, MPI_BYTE, w.win);
      break;
    case ACCUMULATE:
      MPI_Accumulate(b->send, count / WORD, MPI_DOUBLE, b->partner, w.base, count / WORD, MPI_DOUBLE, MPI_SUM,
                     w.win);
      break;
    case FETCH_AND_OP:
      MPI_Fetch_and_op(b->send, &old, MPI_INT64_T, b->partner, w.base, MPI_SUM, w.win);
      break;
    case COMPARE_AND_SWAP:
      MPI_Compare_and_swap(b->send, &untouched, &old, MPI_INT64_T, b->partner, w.base, w.win);
      break;
    case GET_STRIDED:
      MPI_Get(b->receive, 1, w.strided, b->partner, w.base, 1, w.strided, w.win);
      break;
    case PUT_STRIDED:
      MPI_Put(b->send, 1, w.strided, b->partner, w.base, 1, w.strided, w.win);
      break;
    default:
      for (int i = 0; i < b->operations; i++) put(b, i * b->bytes);
  }
  MPI_Win_flush(b->partner, w.win);
}

static void rma_round(bench *b) {
  int operation = b->row->variant;
  if (stays_locked(b) && b->leads) operate(b);
  if (operation == LOCK && b->leads) {
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, b->partner, 0, w.win);
    put(b, 0);
    MPI_Win_unlock(b->partner, w.win);
  } else if (operation == FENCE) {
    MPI_Win_fence(0, w.win);
    if (b->leads) put(b, 0);
    MPI_Win_fence(0, w.win);
  } else if (operation == PSCW && b->leads) {
    MPI_Win_start(w.partner, 0, w.win);
    put(b, 0);
    MPI_Win_complete(w.win);
  } else if (operation == PSCW) {
    MPI_Win_post(w.partner, 0, w.win);
    MPI_Win_wait(w.win);
  } else if (operation == ATTACH) {
    MPI_Win_attach(w.win, b->send, w.bytes);
    MPI_Win_detach(w.win, b->send);
  }
}

static void rma_expect(bench *b) {
  int operation = b->row->variant;
  if (operation == ATTACH || b->leads != gets(b)) return;
  if (is_strided(b))
    bench_shape_expect(b, STRIDED, WORD, b->partner);
  else if (operation == FETCH_AND_OP)
    bench_expect_added(b->partner);
  else
    bench_expect(b, 0, b->partner, 0, w.bytes);
}

static void rma_publish(bench *b) {
  if (stays_locked(b)) MPI_Win_sync(w.win);
}

static void rma_close(bench *b) {
  if (stays_locked(b)) MPI_Win_unlock_all(w.win);
  if (b->row->variant == FENCE) MPI_Win_fence(MPI_MODE_NOSUCCEED, w.win);
  if (is_strided(b)) MPI_Type_free(&w.strided);
  if (b->row->detail == DYNAMIC) MPI_Win_detach(w.win, w.memory);
  MPI_Win_free(&w.win);
  if (w.partner != MPI_GROUP_EMPTY) MPI_Group_free(&w.partner);
}

const bench_kind bench_rma = {
    .open = rma_open, .round = rma_round, .expect = rma_expect, .publish = rma_publish, .close = rma_close};
