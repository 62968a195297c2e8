#include <string.h>

#include "runtime/diagnosis/time/output/output.h"

/* The length of the character that starts here, or 0 if it is malformed (RFC 3629, section 4). */
static int character_bytes(const unsigned char *at) {
  if (*at < 0x80) return *at >= ' ' && *at != 0x7f;
  int bytes = *at < 0xc2 ? 0 : *at < 0xe0 ? 2 : *at < 0xf0 ? 3 : *at < 0xf5 ? 4 : 0;
  int least = *at == 0xe0   ? 0xa0
              : *at == 0xf0 ? 0x90
                            : 0x80,
      most = *at == 0xed   ? 0x9f
             : *at == 0xf4 ? 0x8f
                           : 0xbf;
  for (int i = 1; i < bytes; i++, least = 0x80, most = 0xbf)
    if (at[i] < least || at[i] > most) return 0;
  return bytes;
}

static void escape(FILE *out, const char *text, const char *special, bool as_html) {
  while (*text != '\0') {
    int bytes = character_bytes((const unsigned char *)text);
    if (bytes == 0)
      fputc('?', out);
    else if (strchr(special, *text) != NULL)
      fprintf(out, as_html ? "&#%d;" : "\\%c", *text);
    else
      fwrite(text, 1, bytes, out);
    text += hy_max(bytes, 1);
  }
}

void hy_escape_html(FILE *out, const char *text) { escape(out, text, "<>&\"'", true); }
void hy_escape_json(FILE *out, const char *text) { escape(out, text, "\"\\", false); }
