/* Writes one JSON document to standard output, a member on each line. */
#include <stdio.h>

#include "tools/info/info.h"

static int depth;
static bool has_members;

/* The length of the UTF-8 sequence that starts there, or 0 if it is none. */
static int sequence_length(const unsigned char *c) {
  int length = *c < 0x80 ? 1 : *c < 0xc2 ? 0 : *c < 0xe0 ? 2 : *c < 0xf0 ? 3 : *c < 0xf5 ? 4 : 0;
  for (int i = 1; i < length; i++)
    if ((c[i] & 0xc0) != 0x80) return 0;
  if (length < 3) return length;
  unsigned start = *c << 8 | c[1]; /* overlong forms, surrogates, and what lies beyond Unicode */
  bool invalid = start < 0xe0a0 || (start >= 0xeda0 && start < 0xee00) ||
                 (start >= 0xf000 && start < 0xf090) || start >= 0xf490;
  return invalid ? 0 : length;
}

static void put_string(const char *text) {
  putchar('"');
  for (const unsigned char *c = (const unsigned char *)text; *c != '\0';) {
    int length = sequence_length(c);
    if (length == 0 || *c < ' ' || *c == '"' || *c == '\\')
      printf("\\u%04x", length == 0 ? 0xfffd : *c);
    else
      fwrite(c, 1, length, stdout);
    c += hy_max(length, 1);
  }
  putchar('"');
}

static void begin_member(const char *key) {
  if (depth > 0) printf("%s\n%*s", has_members ? "," : "", 2 * depth, "");
  has_members = true;
  if (key == NULL) return;
  put_string(key);
  fputs(": ", stdout);
}

void hy_json_open(const char *key, char bracket) {
  begin_member(key);
  putchar(bracket);
  depth++;
  has_members = false;
}

void hy_json_close(char bracket) {
  depth--;
  if (has_members) printf("\n%*s", 2 * depth, "");
  printf(depth > 0 ? "%c" : "%c\n", bracket);
  has_members = true;
}

void hy_json_text(const char *key, const char *text) {
  begin_member(key);
  if (text != NULL)
    put_string(text);
  else
    fputs("null", stdout);
}

void hy_json_flag(const char *key, bool value) {
  begin_member(key);
  fputs(value ? "true" : "false", stdout);
}
