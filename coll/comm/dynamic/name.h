/* coll/comm/dynamic/name.h: port names, as in "halyard:SECRET:TCP port:address,address". Pure functions. */
#pragma once
#include <netinet/in.h>

#include "runtime/base/compiler.h"

enum { HY_PORT_SECRET_BYTES = 16, HY_PORT_MAX_ADDRESSES = 32 };

typedef struct hy_port_name {
  unsigned char secret[HY_PORT_SECRET_BYTES];
  int number;
  int address_count;
  struct in_addr addresses[HY_PORT_MAX_ADDRESSES];
} hy_port_name;

/* `text` has room for MPI_MAX_PORT_NAME characters. */
void hy_port_name_format(const hy_port_name *name, char *text);
/* Blanks and line ends around it are ignored, since names often travel in files. Fails with MPI_ERR_PORT. */
int hy_port_name_parse(const char *text, hy_port_name *out);
