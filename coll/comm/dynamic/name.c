#include "coll/comm/dynamic/name.h"

#include <stdio.h>
#include <string.h>

#include "runtime/base/error.h"
#include "runtime/job/pmi/wire.h"

#define SCHEME "halyard"

void hy_port_name_format(const hy_port_name *name, char *text) {
  hy_bytes line = {0};
  hy_bytes_format(&line, SCHEME ":");
  hy_wire_encode(&line, name->secret, sizeof name->secret);
  hy_bytes_format(&line, ":");
  hy_contact_format(&name->contact, &line);
  snprintf(text, MPI_MAX_PORT_NAME, "%s", hy_bytes_front(&line));
  hy_bytes_free(&line);
}

static bool parse_secret(const char *text, unsigned char *secret) {
  hy_bytes bytes = {0};
  bool valid = text != NULL && hy_wire_decode(&bytes, text) && hy_bytes_size(&bytes) == HY_PORT_SECRET_BYTES;
  if (valid) memcpy(secret, hy_bytes_front(&bytes), HY_PORT_SECRET_BYTES);
  hy_bytes_free(&bytes);
  return valid;
}

/* The message leaves the text out, because it may hold a secret. */
int hy_port_name_parse(const char *text, hy_port_name *out) {
  static const char separators[] = ":, \t\r\n";
  char copy[MPI_MAX_PORT_NAME], *rest = NULL;
  bool fits = text != NULL && strnlen(text, sizeof copy) < sizeof copy;
  snprintf(copy, sizeof copy, "%s", fits ? text : "");
  const char *word = strtok_r(copy, separators, &rest);
  hy_port_name name = {0};
  bool valid = word != NULL && strcmp(word, SCHEME) == 0 &&
               parse_secret(strtok_r(NULL, separators, &rest), name.secret) &&
               hy_contact_parse(rest, &name.contact);
  if (!valid) return hy_fail(MPI_ERR_PORT, "port_name does not come from MPI_Open_port");
  *out = name;
  return MPI_SUCCESS;
}
