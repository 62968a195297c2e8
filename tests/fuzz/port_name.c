/* The name of a port. One that is taken must mean the same when it is written out again. */
#include "coll/comm/dynamic/name.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
  char *text = text_of(data, bytes), written[MPI_MAX_PORT_NAME];
  hy_port_name name, again;
  int err = hy_port_name_parse(text, &name);
  CHECK(err == MPI_SUCCESS ? strlen(text) < MPI_MAX_PORT_NAME : err == MPI_ERR_PORT);
  free(text);
  if (err != MPI_SUCCESS) return 0;
  hy_port_name_format(&name, written);
  CHECK(hy_port_name_parse(written, &again) == MPI_SUCCESS);
  CHECK(memcmp(again.secret, name.secret, sizeof name.secret) == 0);
  CHECK(memcmp(&again.contact, &name.contact, sizeof name.contact) == 0);
  return 0;
}
