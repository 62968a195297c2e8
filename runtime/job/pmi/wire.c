#include "runtime/job/pmi/wire.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>

socklen_t hy_wire_address(const char *name, struct sockaddr_un *out) {
  *out = (struct sockaddr_un){.sun_family = AF_UNIX};
  size_t length = strnlen(name, sizeof out->sun_path - 1);
  memcpy(out->sun_path + 1, name, length);
  return offsetof(struct sockaddr_un, sun_path) + 1 + length;
}

void hy_wire_split(char *line, hy_wire_message *out) {
  out->count = 0;
  char *rest = NULL;
  for (char *word = strtok_r(line, " \r", &rest); word != NULL && out->count < HY_WIRE_MAX_FIELDS;
       word = strtok_r(NULL, " \r", &rest)) {
    char *sign = strchr(word, '=');
    if (sign == NULL) continue;
    *sign = '\0';
    out->fields[out->count].key = word;
    out->fields[out->count++].value = sign + 1;
  }
}

const char *hy_wire_field(const hy_wire_message *message, const char *key) {
  for (int i = 0; i < message->count; i++)
    if (strcmp(message->fields[i].key, key) == 0) return message->fields[i].value;
  return "";
}

bool hy_wire_is(const hy_wire_message *message, const char *command) {
  return strcmp(hy_wire_field(message, "cmd"), command) == 0;
}

int hy_wire_digits(const char **cursor, int most) {
  int64_t value = isdigit((unsigned char)**cursor) ? 0 : -1;
  for (; isdigit((unsigned char)**cursor); ++*cursor) {
    value = value * 10 + (**cursor - '0');
    if (value > most) return -1;
  }
  return (int)value;
}

bool hy_wire_number(const char *text, int least, int most, int *out) {
  if (text == NULL) return false;
  int sign = *text == '-' ? -1 : 1;
  text += sign < 0;
  int value = hy_wire_digits(&text, INT_MAX);
  if (value < 0 || *text != '\0' || sign * value < least || sign * value > most) return false;
  *out = sign * value;
  return true;
}

static const char DIGITS[16] = "0123456789abcdef";

void hy_wire_encode(hy_bytes *out, const void *data, size_t bytes) {
  for (const unsigned char *byte = data; bytes > 0; byte++, bytes--)
    hy_bytes_append(out, (char[]){DIGITS[*byte >> 4], DIGITS[*byte & 15]}, 2);
}

bool hy_wire_decode(hy_bytes *out, const char *text) {
  for (; *text != '\0'; text += 2) {
    const char *high = memchr(DIGITS, text[0], sizeof DIGITS), *low = memchr(DIGITS, text[1], sizeof DIGITS);
    if (high == NULL || low == NULL) return false;
    hy_bytes_append(out, &(unsigned char){(high - DIGITS) << 4 | (low - DIGITS)}, 1);
  }
  return true;
}

static int run_length(const int *hosts, int size, int rank) {
  int end = rank;
  while (end < size && hosts[end] == hosts[rank]) end++;
  return end - rank;
}

void hy_wire_format_mapping(hy_bytes *out, const int *hosts, int size) {
  hy_bytes_format(out, "(vector");
  for (int rank = 0; rank < size;) {
    int first = hosts[rank], count = 0, each = run_length(hosts, size, rank);
    for (; rank < size && hosts[rank] == first + count && run_length(hosts, size, rank) == each; rank += each)
      count++;
    hy_bytes_format(out, ",(%d,%d,%d)", first, count, each);
  }
  hy_bytes_format(out, ")");
}

/* Reads `prefix` and the number after it. */
static bool take(const char **cursor, const char *prefix, int least, int *out) {
  if (strncmp(*cursor, prefix, strlen(prefix)) != 0) return false;
  *cursor += strlen(prefix);
  *out = hy_wire_digits(cursor, HY_MAX_RANKS);
  return *out >= least;
}

bool hy_wire_parse_mapping(const char *text, int size, int *hosts) {
  int placed = 0, first = 0, count = 0, each = 0;
  do {
    if (!take(&text, placed == 0 ? "(vector,(" : "),(", 0, &first) || !take(&text, ",", 1, &count) ||
        !take(&text, ",", 1, &each))
      return false;
    for (int64_t i = 0; i < (int64_t)count * each && placed < size; i++) hosts[placed++] = first + i / each;
  } while (strcmp(text, "))") != 0);
  for (int rank = placed; rank < size; rank++) hosts[rank] = hosts[rank - placed];
  return true;
}
