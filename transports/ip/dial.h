/* transports/ip/dial.h: listens for TCP connections, and connects to whichever address of a contact answers.
 * A listener's kernel answers even while its process computes or is stopped. So dialling and hanging up tests
 * the network alone.
 * Ownership: each hy_dial_start needs one hy_dial_stop.
 * Threads:   one thread at a time for each dial. */
#pragma once
#include "transports/ip/contact.h"

/* Listens at the contact's addresses, and fills in its port. Returns the socket, or -1 with errno. Only
 * callers that send something can be accepted, so the others never fill the queue. */
int hy_listen(hy_contact *contact);

enum { HY_DIAL_ATTEMPTS = 8 }; /* in progress at once */

typedef struct hy_dial {
  hy_contact contact;
  int64_t deadline_ns, next_attempt_ns;
  int attempts;
  struct hy_dial_attempt {
    int fd, index; /* the socket or -1, and which address it calls */
  } pending[HY_DIAL_ATTEMPTS];
  unsigned refused; /* a bit for each address */
  int error;        /* an errno, once it has failed; ECONNREFUSED if every address refused */
  int fd, index;    /* the connected socket and which address answered; until then fd is -1 */
} hy_dial;

/* It tries the addresses in turn, again and again, until one answers or `patience_ns` have passed. */
void hy_dial_start(hy_dial *dial, const hy_contact *contact, int64_t patience_ns);
/* HALYARD_NETWORK_TIMEOUT, as such a patience. */
int64_t hy_dial_patience_ns(void);
/* Never blocks. Returns whether the dial has ended, with `fd` or `error`. */
bool hy_dial_step(hy_dial *dial);
/* Blocks until it has ended. */
void hy_dial_wait(hy_dial *dial);
/* Hangs up. To keep the connection, take `fd` and set it to -1 first. */
void hy_dial_stop(hy_dial *dial);
