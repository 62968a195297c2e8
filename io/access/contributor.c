/* A rank's exchange with one aggregator on another rank: it describes its share of that domain, and then
 * sends or receives it chunk by chunk.
 */
#include <stdlib.h>

#include "io/access/exchange.h"
#include "runtime/base/error.h"
#include "runtime/datatype/calls.h"

/* A longer layout is cut down to the share, so that its size does not multiply by the aggregators. */
enum { SHORT_LAYOUT_BYTES = 4096 };

typedef struct contributor {
  hy_sequence sequence;
  hy_join join;
  hy_io_message message;
  hy_io_exchange *exchange;
  int rank;
  hy_share share;
  const hy_layout *layout;
  hy_type *excerpt; /* owns the layout, if that was cut down */
  hy_region left;
  int64_t index, bytes; /* of the current chunk's data, within the access */
} contributor;

static hy_type *excerpt_of(const hy_region *region) {
  hy_cursor cursor = hy_cursor_over(region->layout, region->offset, region->bytes), again = cursor;
  int64_t count = 0;
  hy_run run;
  while (hy_cursor_next(&cursor, &run)) count++;
  int64_t *lengths = hy_allocate_or_abort(2 * count * sizeof *lengths), *places = lengths + count;
  for (int64_t i = 0; hy_cursor_next(&again, &run); i++) {
    lengths[i] = run.bytes;
    places[i] = run.displacement;
  }
  hy_type *type = NULL;
  if (hy_type_create_hindexed(true, count, (hy_counts){lengths, true}, places, hy_type_byte, &type) !=
          MPI_SUCCESS ||
      hy_type_compile(type) != MPI_SUCCESS)
    hy_fatal("out of memory for the description of a collective file access");
  free(lengths);
  return type;
}

enum { SEND_SHARE, SEND_LAYOUT };

static int move_chunk(contributor *c) {
  hy_io *access = c->sequence.access;
  bool writing = hy_io_writes(access);
  /* A short message says that the file has ended. */
  if (c->bytes > 0) access->moved += writing ? c->bytes : c->message.transfer.status.bytes;
  c->index += c->bytes;
  c->left = hy_region_rest(&c->left, c->bytes);
  if (c->left.bytes == 0) return hy_sequence_end(&c->sequence);
  c->bytes = hy_region_before(&c->left, hy_chunk_end(c->exchange, hy_region_position(&c->left, 0)));
  return hy_io_message_start(&c->message, &c->sequence, writing, c->rank, HY_TAG_DATA,
                             hy_buffer_range(&access->memory, c->index, c->bytes));
}

static int step(hy_sequence *sequence) {
  contributor *c = HY_CONTAINER(sequence, contributor, sequence);
  if (sequence->stage > SEND_LAYOUT) return move_chunk(c);
  hy_buffer data = sequence->stage++ == SEND_SHARE ? hy_buffer_of_bytes(&c->share, sizeof c->share)
                                                   : hy_buffer_of_bytes(c->layout, c->share.layout_bytes);
  return data.bytes == 0 ? MPI_SUCCESS
                         : hy_io_message_start(&c->message, sequence, true, c->rank, HY_TAG_SHARE, data);
}

static void finish(hy_join *join) {
  contributor *c = HY_CONTAINER(join, contributor, join);
  hy_io_exchange *exchange = c->exchange;
  if (c->excerpt != NULL) hy_object_release(&c->excerpt->object);
  free(c);
  hy_join_release(&exchange->join);
}

void hy_contribute(hy_io_exchange *exchange, int aggregator) {
  contributor *c = hy_allocate_or_abort(sizeof *c);
  c->exchange = exchange;
  c->rank = hy_aggregator_rank(exchange, aggregator);
  c->left = hy_domain_share(exchange, aggregator, &c->index);
  c->share = (hy_share){c->left.origin, c->left.offset, c->left.bytes, 0};
  c->layout = c->left.bytes > 0 ? c->left.layout : NULL;
  if (hy_layout_bytes(c->layout) > SHORT_LAYOUT_BYTES) {
    c->excerpt = excerpt_of(&c->left);
    c->layout = c->excerpt->layout;
    c->share.offset = 0;
  }
  c->share.layout_bytes = (int64_t)hy_layout_bytes(c->layout);
  exchange->join.count++;
  c->join = (hy_join){1, finish};
  hy_sequence_start(&c->sequence, step, exchange->access, &c->join);
  hy_join_release(&c->join);
}
