/* tools/mpirun/front/guest.h: a process without a launcher that has started this mpirun in order to spawn.
 * It is mpirun's parent, and its socket arrives as the standard input. */
#pragma once
#include "runtime/base/compiler.h"

void hy_guest_admit(void);
/* Its socket, or -1 if there is no guest or it has finalized. */
int hy_guest_socket(void);
void hy_guest_serve(void);
void hy_guest_reply(const char *line);
/* Ends the guest, if it has not finalized: it may be waiting for a job that has failed. */
void hy_guest_end(void);
