#include "runtime/diagnosis/hang/relay.h"

#include <stdio.h>

#include "runtime/base/settings.h"
#include "runtime/base/system/clock.h"
#include "runtime/diagnosis/hang/report.h"
#include "runtime/diagnosis/stall.h"
#include "runtime/engine/endpoint.h"
#include "runtime/job/job.h"

enum { CHILDREN = 2, PIECE_BYTES = 4096, SAME_WAIT_MS = 3 * HY_STALL_PERIOD_MS };

/* A batch holds a rank, a length and a record for each rank of a subtree. */
static struct { hy_bytes arriving, whole; } batches[CHILDREN];

static struct {
  int64_t operations; /* on all paths, which the relay's packets do not count as */
  int64_t since_ms, noted_ms;
  int64_t due_s; /* it doubles after each batch, so that a long wait for a working rank sends few */
} quiet;
static bool reported;

/* A piece starts with whether it is the last. */
static void on_piece(hy_endpoint *from, const void *data, size_t bytes) {
  const int64_t *last = data;
  int child = (from->peer->world_rank - 1) % CHILDREN;
  hy_bytes_append(&batches[child].arriving, last + 1, bytes - sizeof *last);
  if (*last == 0) return;
  hy_bytes_free(&batches[child].whole);
  batches[child].whole = batches[child].arriving;
  batches[child].arriving = (hy_bytes){0};
}

void hy_relay_start(void) { hy_packet_handlers[HY_PACKET_STALLS] = on_piece; }

static int64_t count_operations(void) {
  int64_t count = 0;
  for (int path = 0; path < HY_PATH_COUNT; path++) count += hy_tally_total(2 * path);
  return count;
}

bool hy_relay_is_due(int64_t *idle_ns) {
  int64_t now_ms = hy_clock_ms(), operations = count_operations();
  if (operations != quiet.operations || now_ms - quiet.noted_ms > SAME_WAIT_MS) {
    quiet.operations = operations;
    quiet.since_ms = now_ms - *idle_ns / 1000000;
    quiet.due_s = hy_settings.stall_seconds;
    for (int child = 0; child < CHILDREN; child++) hy_bytes_free(&batches[child].whole);
  }
  quiet.noted_ms = now_ms;
  *idle_ns = (now_ms - quiet.since_ms) * 1000000;
  /* Once the job has been left, a parent may have exited. */
  bool due = quiet.due_s > 0 && (now_ms - quiet.since_ms) / 1000 >= quiet.due_s && !reported &&
             !hy_job_has_finished();
  for (int child = 0; child < CHILDREN && CHILDREN * hy_job.rank + child + 1 < hy_job.size; child++)
    due &= hy_bytes_size(&batches[child].whole) > 0;
  return due;
}

static void print_report(hy_bytes *batch) {
  hy_hang hang = {.size = hy_job.size};
  bool damaged = false;
  while (hy_bytes_size(batch) > 0 && !damaged) {
    int rank = (int)hy_bytes_take_number(batch, 0, hy_job.size - 1, &damaged);
    size_t bytes =
        hy_bytes_take_number(batch, 0, (int64_t)hy_bytes_size(batch) - (int64_t)sizeof(int64_t), &damaged);
    hy_bytes record = {0};
    hy_bytes_append(&record, hy_bytes_front(batch), bytes);
    hy_bytes_consume(batch, bytes);
    hy_hang_hear(&hang, rank, &record);
  }
  hy_bytes text = {0};
  hy_hang_put_waits(&text, &hang, HY_HANG_HEADLINE, "");
  hy_hang_put_causes(&text, &hang);
  fputs(hy_bytes_front(&text), stderr);
  hy_bytes_free(&text);
  hy_hang_clear(&hang);
  reported = true;
}

static void send_up(hy_bytes *batch) {
  hy_endpoint *parent = hy_main_endpoint(&hy_peers.world[(hy_job.rank - 1) / CHILDREN]);
  while (hy_bytes_size(batch) > 0) {
    size_t bytes = hy_min((int64_t)hy_bytes_size(batch), PIECE_BYTES);
    int64_t last = bytes == hy_bytes_size(batch);
    hy_packet_send(parent, HY_PACKET_STALLS, &last, sizeof last, hy_bytes_front(batch), bytes);
    hy_bytes_consume(batch, bytes);
  }
}

void hy_relay_pass(const hy_bytes *record) {
  hy_bytes batch = {0};
  hy_bytes_put_number(&batch, hy_job.rank);
  hy_bytes_put_number(&batch, (int64_t)hy_bytes_size(record));
  hy_bytes_append(&batch, hy_bytes_front(record), hy_bytes_size(record));
  for (int child = 0; child < CHILDREN; child++)
    hy_bytes_append(&batch, hy_bytes_front(&batches[child].whole), hy_bytes_size(&batches[child].whole));
  if (hy_job.rank == 0)
    print_report(&batch);
  else
    send_up(&batch);
  hy_bytes_free(&batch);
  quiet.due_s *= 2;
}
