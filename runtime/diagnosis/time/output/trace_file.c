/* A rank is a process, and each of its threads and streams is a thread. Viewers treat low numbers, and equal
 * numbers in two processes, specially. So both kinds are numbered over the whole job, from round bases. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/base/error.h"
#include "runtime/diagnosis/time/gather.h"
#include "runtime/diagnosis/time/output/output.h"
#include "runtime/diagnosis/time/timeline.h"

enum { FIRST_PROCESS = 1000 * 1000, FIRST_THREAD = 10 * FIRST_PROCESS };

typedef struct message_end {
  uint64_t id;
  int64_t ns, bytes;
  int rank, thread, tag;
  bool sent;
} message_end;

static void put_microseconds(FILE *out, const char *key, int64_t ns) {
  ns = hy_max(ns, 0);
  fprintf(out, ",\"%s\":%" PRId64 ".%03d", key, ns / 1000, (int)(ns % 1000));
}

static void begin_event(FILE *out, char phase, int rank, int thread, const char *name) {
  fprintf(out, ",\n{\"ph\":\"%c\",\"pid\":%d,\"tid\":%d,\"name\":\"%s\"", phase, FIRST_PROCESS + rank,
          FIRST_THREAD + thread, name);
}

static void begin_slice(FILE *out, int rank, int thread, const char *name, int64_t began_ns,
                        int64_t ended_ns) {
  begin_event(out, 'X', rank, thread, name);
  put_microseconds(out, "ts", began_ns);
  put_microseconds(out, "dur", ended_ns - hy_max(began_ns, 0));
}

static void put_call(FILE *out, const hy_summary *summary, int rank, int thread, const hy_event *event) {
  const hy_spread *site = &HY_ROWS(hy_spread, summary->sites)[summary->own_sites[event->call.site]];
  begin_slice(out, rank, thread, site->name, event->began_ns, event->ended_ns);
  fputs(",\"args\":{\"from\":\"", out);
  hy_escape_json(out, site->place);
  fputc('"', out);
  if (event->bytes > 0) fprintf(out, ",\"bytes\":%" PRId64, event->bytes);
  if (event->call.repeats > 1) fprintf(out, ",\"calls\":%" PRId64, event->call.repeats);
  if (event->call.path != HY_PATH_COUNT)
    fprintf(out, ",\"path\":\"%s\"", hy_path_rows[event->call.path].name);
  fputs("}}", out);
}

/* An arrow joins two slices, so a message that moves outside any call gets one. */
static void add_message(hy_trace_file *file, int rank, int thread, const hy_event *event) {
  bool sent = event->kind == HY_EVENT_SEND;
  message_end end = {
      event->message.id, event->began_ns, event->bytes, rank, thread, event->message.tag, sent};
  hy_bytes_append(&file->ends, &end, sizeof end);
  if (event->in_call) return;
  begin_slice(file->out, rank, thread, sent ? "sent" : "received", end.ns - 2, end.ns + 2);
  fputc('}', file->out);
}

static void put_events(hy_trace_file *file, const hy_summary *summary, int rank,
                       const char *const *track_names, hy_bytes *record) {
  bool damaged = false;
  int64_t dropped = hy_bytes_take_number(record, 0, INT64_MAX, &damaged), first_ns = INT64_MAX;
  int64_t count = hy_bytes_take_number(record, 0, INT32_MAX, &damaged);
  HY_ASSERT(!damaged && hy_bytes_size(record) == count * sizeof(hy_event));
  for (hy_event event; count-- > 0; hy_bytes_consume(record, sizeof event)) {
    memcpy(&event, hy_bytes_front(record), sizeof event);
    event.began_ns = hy_gather_job_time(rank, event.began_ns);
    event.ended_ns = hy_gather_job_time(rank, event.ended_ns);
    first_ns = hy_min(first_ns, event.began_ns);
    int thread = file->tracks + event.track;
    if (event.kind == HY_EVENT_CALL) {
      put_call(file->out, summary, rank, thread, &event);
    } else if (event.kind == HY_EVENT_GPU) {
      begin_slice(file->out, rank, thread, track_names[event.track - 1], event.began_ns, event.ended_ns);
      fputc('}', file->out);
    } else {
      add_message(file, rank, thread, &event);
    }
  }
  file->dropped += dropped;
  if (dropped == 0) return;
  begin_slice(file->out, rank, file->tracks + 1, "not kept: see HALYARD_TRACE_EVENTS", 0, first_ns - 4);
  fprintf(file->out, ",\"args\":{\"events\":%" PRId64 "}}", dropped);
}

void hy_trace_file_add(hy_trace_file *file, const hy_summary *summary, int rank, hy_bytes *record) {
  FILE *out = file->out;
  fputs(rank == 0 ? "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n" : ",\n", out);
  /* Viewers sort by name. */
  fprintf(out, "{\"ph\":\"M\",\"pid\":%d,\"name\":\"process_name\",\"args\":{\"name\":\"rank %0*d on ",
          FIRST_PROCESS + rank, snprintf(NULL, 0, "%d", summary->size - 1), rank);
  hy_escape_json(out, summary->ranks[rank].host);
  fputs("\"}}", out);
  bool damaged = false;
  int tracks = (int)hy_bytes_take_number(record, 0, UINT16_MAX, &damaged);
  const char **names = hy_allocate_or_abort(tracks * sizeof *names);
  for (int i = 0; i < tracks; i++) {
    names[i] = hy_bytes_take_text(record, &damaged);
    HY_ASSERT(!damaged);
    begin_event(out, 'M', rank, file->tracks + i + 1, "thread_name");
    fprintf(out, ",\"args\":{\"name\":\"%s\"}}", names[i]);
  }
  put_events(file, summary, rank, names, record);
  file->tracks += tracks;
  free(names);
}

static int by_id_and_time(const void *left, const void *right) {
  const message_end *a = left, *b = right;
  if (a->id != b->id) return a->id < b->id ? -1 : 1;
  return (a->ns > b->ns) - (a->ns < b->ns);
}

static void begin_arrow_end(FILE *out, const message_end *end, size_t number) {
  begin_event(out, end->sent ? 's' : 'f', end->rank, end->thread, "message");
  put_microseconds(out, "ts", end->ns);
  fprintf(out, ",\"cat\":\"mpi\",\"id\":%zu", number);
}

/* A message has no arrow if one end was not kept, or if the clocks' error would turn it backwards. */
void hy_trace_file_finish(hy_trace_file *file) {
  message_end *ends = (message_end *)(void *)hy_bytes_front(&file->ends);
  size_t count = hy_bytes_size(&file->ends) / sizeof *ends;
  qsort(ends, count, sizeof *ends, by_id_and_time);
  for (size_t i = 1; i < count; i++) {
    if (ends[i - 1].id != ends[i].id || !ends[i - 1].sent || ends[i].sent) continue;
    begin_arrow_end(file->out, &ends[i - 1], i);
    fputc('}', file->out);
    begin_arrow_end(file->out, &ends[i], i);
    fprintf(file->out, ",\"bp\":\"e\",\"args\":{\"tag\":%d,\"bytes\":%" PRId64 "}}", ends[i].tag,
            ends[i].bytes);
  }
  fputs("\n]}\n", file->out);
  hy_bytes_free(&file->ends);
}
