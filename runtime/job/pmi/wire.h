/* runtime/job/pmi/wire.h: the text of PMI-1, for both its client and mpirun. Pure functions. */
#pragma once
#include <sys/socket.h>
#include <sys/un.h>

#include "runtime/job/bytes.h"

enum {
  HY_MAX_RANKS = 1 << 24,
  HY_WIRE_MAX_LINE = 16 << 20, /* a request to spawn carries whole command lines */
  HY_WIRE_MAX_FIELDS = 16,
};

/* mpirun passes the values of MPI_INFO_ENV in variables named this, followed by the key. */
#define HY_ASKED_PREFIX "MPIEXEC_INFO_"

/* mpirun names its jobs with this prefix, and gives the name of its local socket in this variable. */
#define HY_WIRE_JOB_PREFIX "halyard-"
#define HY_WIRE_SOCKET "PMI_SOCKET"
/* A process without a launcher starts mpirun with this flag, and its socket as the standard input. */
#define HY_WIRE_GUEST_FLAG "--serve-caller"

/* The socket's address, which is abstract and so leaves no file. Returns its length. */
socklen_t hy_wire_address(const char *name, struct sockaddr_un *out);

typedef struct hy_wire_message {
  int count;
  struct {
    const char *key, *value;
  } fields[HY_WIRE_MAX_FIELDS];
} hy_wire_message;

/* Splits "cmd=name key=value ..." in place. Words without '=' and fields past the limit are left out. */
void hy_wire_split(char *line, hy_wire_message *out);
/* An absent field reads as "". */
const char *hy_wire_field(const hy_wire_message *message, const char *key);
bool hy_wire_is(const hy_wire_message *message, const char *command);

/* Reads a whole string as a decimal number within the bounds. The text may be NULL. */
bool hy_wire_number(const char *text, int least, int most, int *out);
/* Reads decimal digits at *cursor and steps over them. Returns -1 if there are none or the number passes
 * `most`. */
int hy_wire_digits(const char **cursor, int most);

/* Values hold no blanks, so other data travels in hexadecimal. Both append to `out`. */
void hy_wire_encode(hy_bytes *out, const void *data, size_t bytes);
bool hy_wire_decode(hy_bytes *out, const char *text);

/* PMI_process_mapping: "(vector,(first host,hosts,ranks on each),...)", repeated until all ranks are placed.
 */
void hy_wire_format_mapping(hy_bytes *out, const int *hosts, int size);
bool hy_wire_parse_mapping(const char *text, int size, int *hosts);
