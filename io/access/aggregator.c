/* The rank that reads or writes a domain, chunk by chunk, for all ranks that have a share in it. */
#include <stdlib.h>
#include <string.h>

#include "io/access/exchange.h"
#include "runtime/base/error.h"

typedef struct source {
  hy_sequence sequence;
  hy_io_message message;
  int rank;
  hy_share share;
  hy_layout *layout; /* as received */
  hy_region left;
  int64_t index; /* of `left` in the access, for the aggregator's own share */
  int64_t bytes; /* in the current chunk */
  hy_type shape; /* presents the layout to a transfer */
} source;

typedef struct aggregator {
  hy_sequence sequence;
  hy_join whole;   /* of that sequence */
  hy_join sources; /* of theirs, which it waits for */
  bool waiting;
  hy_work task;
  hy_io_exchange *exchange;
  int64_t low, high;    /* the chunk's data spans these positions */
  int64_t valid;        /* how much of that the file held */
  char *buffer, *chunk; /* the chunk lies in the buffer, from position `low` on */
  uint64_t *marks;
  int64_t chunk_capacity;
  int count;
  source list[];
} aggregator;

static aggregator *owner(hy_sequence *source_sequence) {
  return HY_CONTAINER(source_sequence->join, aggregator, sources);
}

static bool is_own(const source *s) { return s->rank == s->sequence.access->file->comm->rank; }

static int receive_share(hy_sequence *sequence) {
  source *s = HY_CONTAINER(sequence, source, sequence);
  int stage = sequence->stage++;
  if (is_own(s)) return hy_sequence_end(sequence);
  if (stage == 0)
    return hy_io_message_start(&s->message, sequence, false, s->rank, HY_TAG_SHARE,
                               hy_buffer_of_bytes(&s->share, sizeof s->share));
  if (stage == 1 && s->share.layout_bytes > 0) {
    s->layout = hy_allocate_or_abort(s->share.layout_bytes);
    return hy_io_message_start(&s->message, sequence, false, s->rank, HY_TAG_SHARE,
                               hy_buffer_of_bytes(s->layout, s->share.layout_bytes));
  }
  HY_ASSERT(s->layout == NULL || hy_layout_valid(s->layout, s->share.layout_bytes));
  s->left = (hy_region){s->layout, s->share.origin, s->share.offset, s->share.bytes, true};
  return hy_sequence_end(sequence);
}

/* The first `bytes` of what is left of a share, as they lie in the chunk. */
static hy_buffer in_chunk(const aggregator *a, source *s, int64_t bytes) {
  int64_t first = hy_region_position(&s->left, 0);
  if (bytes == 0 || hy_region_position(&s->left, bytes - 1) - first < bytes)
    return hy_buffer_of_bytes(a->chunk + (first - a->low), bytes);
  s->shape = hy_type_of_layout(s->left.layout);
  hy_buffer all = hy_buffer_in((hy_memory){HY_MEMORY_HOST, 0}, a->chunk + (s->left.origin - a->low),
                               (s->left.offset + bytes - 1) / s->shape.size + 1, &s->shape);
  return hy_buffer_range(&all, s->left.offset, bytes);
}

/* Moves a source's bytes of the chunk, in either direction. */
static int move_share(hy_sequence *sequence) {
  source *s = HY_CONTAINER(sequence, source, sequence);
  const aggregator *a = owner(sequence);
  hy_io *access = sequence->access;
  bool writing = hy_io_writes(access);
  if (s->bytes == 0 || sequence->stage++ > 0) return hy_sequence_end(sequence);
  bool whole = writing || a->low + a->valid == a->high;
  hy_buffer data = in_chunk(a, s, whole ? s->bytes : hy_region_before(&s->left, a->low + a->valid));
  if (!is_own(s)) return hy_io_message_start(&s->message, sequence, !writing, s->rank, HY_TAG_DATA, data);
  hy_span span = hy_buffer_span(&data, 0);
  access->moved += data.bytes;
  return data.bytes == 0 ? MPI_SUCCESS : hy_io_copy(access, s->index, &span, data.bytes, &sequence->resume);
}

static void sources_ended(hy_join *join) {
  aggregator *a = HY_CONTAINER(join, aggregator, sources);
  if (a->waiting) a->sequence.resume.run(&a->sequence.resume, MPI_SUCCESS);
}

static int run_sources(aggregator *a, int (*step)(hy_sequence *)) {
  a->sources = (hy_join){1, sources_ended};
  a->waiting = false;
  /* Its own share is last in the list, so that the others' data is under way meanwhile. */
  for (int i = 0; i < a->count; i++)
    hy_sequence_start(&a->list[i].sequence, step, a->sequence.access, &a->sources);
  a->waiting = --a->sources.count > 0;
  return a->waiting ? HY_PENDING : MPI_SUCCESS;
}

static void grow_chunk(aggregator *a) {
  a->chunk_capacity = hy_min(2 * (a->high - a->low), a->exchange->chunk_bytes);
  free(a->buffer);
  free(a->marks);
  a->buffer = malloc(a->chunk_capacity + HY_DISK_PAGE_BYTES);
  a->marks = malloc((a->chunk_capacity / 64 + 1) * sizeof *a->marks);
  if (a->buffer == NULL || a->marks == NULL) hy_fatal("out of memory for a file's cb_buffer_size");
}

/* Moves on to the next chunk that holds data. Returns false if there is none. */
static bool next_chunk(aggregator *a) {
  a->low = INT64_MAX;
  a->high = 0;
  for (source *s = a->list; s < a->list + a->count; s++) {
    s->left = hy_region_rest(&s->left, s->bytes);
    s->index += s->bytes;
    if (s->left.bytes > 0) a->low = hy_min(a->low, hy_region_position(&s->left, 0));
  }
  if (a->low == INT64_MAX) return false;
  int64_t end = hy_chunk_end(a->exchange, a->low);
  for (source *s = a->list; s < a->list + a->count; s++) {
    s->bytes = hy_region_before(&s->left, end);
    if (s->bytes > 0) a->high = hy_max(a->high, hy_region_position(&s->left, s->bytes - 1) + 1);
  }
  if (a->high - a->low > a->chunk_capacity) grow_chunk(a);
  a->chunk = hy_disk_align(a->buffer, a->low);
  return true;
}

static inline void mark(uint64_t *marks, int64_t bit, int64_t end) {
  uint64_t first = UINT64_MAX << (bit & 63), last = UINT64_MAX >> (-end & 63);
  int64_t word = bit >> 6;
  for (; word < (end - 1) >> 6; word++, first = UINT64_MAX) marks[word] |= first;
  marks[word] |= first & last;
}

/* Only the bytes that some rank gave are written. Sizes alone cannot tell that, as ranks may overlap. */
static int write_chunk(hy_work *task) {
  aggregator *a = HY_CONTAINER(task, aggregator, task);
  int64_t bits = HY_LAYOUT_MAX_UNIT | a->low;
  for (const source *s = a->list; s < a->list + a->count; s++)
    if (s->bytes > 0) bits |= hy_layout_unit(s->left.layout) | s->left.origin | s->left.offset | s->bytes;
  int shift = __builtin_ctzll(bits);
  int64_t count = (a->high - a->low) >> shift;
  memset(a->marks, 0, (count / 64 + 1) * sizeof *a->marks);
  for (const source *s = a->list; s < a->list + a->count; s++) {
    hy_cursor cursor = hy_cursor_over(s->left.layout, s->left.offset, s->bytes);
    for (hy_run run; hy_cursor_next(&cursor, &run);) {
      int64_t at = s->left.origin + run.displacement - a->low;
      mark(a->marks, at >> shift, (at + run.bytes) >> shift);
    }
  }
  return hy_disk_write_marked(&a->sequence.access->file->disk, a->low,
                              &(hy_marked_image){a->chunk, a->marks, count, 1 << shift});
}

static int read_chunk(hy_work *task) {
  aggregator *a = HY_CONTAINER(task, aggregator, task);
  hy_region span = {NULL, a->low, 0, a->high - a->low, true};
  return hy_disk_read(&a->sequence.access->file->disk, &span, (hy_host_data){.base = a->chunk}, false,
                      &a->valid);
}

enum { RECEIVE_SHARES, NEXT_CHUNK, MOVE_SHARES, WRITE };

/* After a failure it goes on without touching the file, since the other ranks wait for their messages. */
static int step(hy_sequence *sequence) {
  aggregator *a = HY_CONTAINER(sequence, aggregator, sequence);
  const hy_io *access = sequence->access;
  int stage = sequence->stage;
  sequence->stage = stage == WRITE ? NEXT_CHUNK : stage + 1;
  if (stage == RECEIVE_SHARES) return run_sources(a, receive_share);
  if (stage == MOVE_SHARES) return run_sources(a, move_share);
  if (stage == NEXT_CHUNK && !next_chunk(a)) return hy_sequence_end(sequence);
  a->valid = 0;
  if (hy_io_writes(access) != (stage == WRITE) || access->err != MPI_SUCCESS) return MPI_SUCCESS;
  return hy_file_call(access->file, &a->task, access->background, &sequence->resume);
}

static void finish(hy_join *join) {
  aggregator *a = HY_CONTAINER(join, aggregator, whole);
  hy_io_exchange *exchange = a->exchange;
  for (int i = 0; i < a->count; i++) free(a->list[i].layout);
  free(a->buffer);
  free(a->marks);
  free(a);
  hy_join_release(&exchange->join);
}

void hy_aggregate(hy_io_exchange *exchange, int index) {
  const hy_comm *comm = exchange->access->file->comm;
  int count = 0;
  for (int rank = 0; rank < comm->size; rank++) count += hy_domain_is_used_by(exchange, index, rank);
  aggregator *a = hy_allocate_or_abort(sizeof *a + count * sizeof(source));
  for (int later = 1; later <= comm->size; later++) {
    int rank = (comm->rank + later) % comm->size;
    if (!hy_domain_is_used_by(exchange, index, rank)) continue;
    source *s = &a->list[a->count++];
    s->rank = rank;
    if (rank == comm->rank) s->left = hy_domain_share(exchange, index, &s->index);
  }
  a->exchange = exchange;
  a->task.run = hy_io_writes(exchange->access) ? write_chunk : read_chunk;
  exchange->join.count++;
  a->whole = (hy_join){1, finish};
  hy_sequence_start(&a->sequence, step, exchange->access, &a->whole);
  hy_join_release(&a->whole);
}
