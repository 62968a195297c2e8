/* coll/comm/dynamic/name.h: port names, as in "halyard:SECRET:TCP port:address,address". Pure functions. */
#pragma once
#include "transports/ip/contact.h"

enum { HY_PORT_SECRET_BYTES = 16 };

typedef struct hy_port_name {
  unsigned char secret[HY_PORT_SECRET_BYTES];
  hy_contact contact;
} hy_port_name;

/* `text` has room for MPI_MAX_PORT_NAME characters. */
void hy_port_name_format(const hy_port_name *name, char *text);
/* Blanks and line ends around it are ignored, since names often travel in files. Fails with MPI_ERR_PORT. */
int hy_port_name_parse(const char *text, hy_port_name *out);
