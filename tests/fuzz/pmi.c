/* Lines of PMI-1, with each field read in every way that a rank or mpirun reads one. */
#include <limits.h>

#include "runtime/job/pmi/wire.h"
#include "tests/fuzz/fuzz.h"
#include "tools/mpirun/front/report.h"

enum { RANKS = 5 };

/* What the report on a hang needs of mpirun. */
hy_front_state hy_front;

void hy_output_note(int fd, const char *text) {
  (void)fd;
  for (; *text != '\0'; text++) CHECK((unsigned char)*text >= ' ' || *text == '\n');
}

void hy_channel_send(hy_channel *channel, hy_frame frame) {
  (void)channel;
  CHECK(frame.type == HY_FRAME_FIND_STACKS);
}

void hy_front_fail(int status, int signal_number, const char *format, ...) {
  (void)format;
  CHECK(status != 0 && signal_number != 0);
}

static void read_mapping(const char *value) {
  int hosts[RANKS], again[RANKS];
  if (!hy_wire_parse_mapping(value, RANKS, hosts)) return;
  hy_bytes text = {0};
  hy_wire_format_mapping(&text, hosts, RANKS);
  CHECK(!hy_wire_parse_mapping(hy_bytes_front(&text), RANKS, again) ||
        memcmp(hosts, again, sizeof hosts) == 0);
  for (int rank = 0; rank < RANKS; rank++) CHECK(hosts[rank] >= 0);
  hy_bytes_free(&text);
}

static void read_value(const char *value) {
  int number = 0;
  if (hy_wire_number(value, INT_MIN, INT_MAX, &number)) CHECK(number == strtoll(value, NULL, 10));
  hy_bytes decoded = {0}, encoded = {0};
  bool valid = hy_wire_decode(&decoded, value);
  hy_wire_encode(&encoded, hy_bytes_front(&decoded), hy_bytes_size(&decoded));
  CHECK(valid == (strcmp(hy_bytes_front(&encoded), value) == 0));
  hy_bytes_free(&decoded);
  hy_bytes_free(&encoded);
  read_mapping(value);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
  static hy_rank_state states[RANKS];
  hy_run run = {.plan.size = RANKS, .states = states, .hang.size = RANKS};
  hy_bytes received = {0};
  hy_bytes_append(&received, data, bytes);
  hy_front.runs = &run;
  int rank = 0;
  for (char *line = NULL; (line = hy_bytes_take_line(&received)) != NULL; rank = (rank + 1) % RANKS) {
    hy_wire_message message;
    hy_wire_split(line, &message);
    for (int i = 0; i < message.count; i++) read_value(message.fields[i].value);
    if (hy_wire_is(&message, "stall")) hy_report_hear(&run, rank, hy_wire_field(&message, "record"));
  }
  hy_report_print();
  hy_report_end(&run, &received);
  hy_front.runs = NULL;
  hy_arena_free(&hy_front.arena);
  hy_bytes_free(&received);
  return 0;
}
