#include "transports/shm/cuda/warning.h"

#include <stdio.h>

#include "runtime/base/error.h"
#include "runtime/base/settings.h"
#include "runtime/base/trace.h"
#include "transports/shm/host.h"

static void print_first(hy_endpoint *from, const void *text, size_t bytes) {
  static bool printed;
  if (!printed)
    fprintf(stderr, "halyard: rank %d: %.*s HALYARD_GPU_FALLBACK=quiet hides this warning.\n",
            from->peer->world_rank, (int)bytes, (const char *)text);
  printed = true;
}

/* One rank of each host tells the job's first rank, which prints the first that it hears. */
static void note(const char *cause, const char *remedy) {
  hy_count(HY_COUNTER_GPU_FALLBACKS, 1);
  if (hy_settings.gpu_fallback == HY_GPU_FALLBACK_QUIET) return;
  bool fatal = hy_settings.gpu_fallback == HY_GPU_FALLBACK_ERROR;
  if (!fatal && !hy_shm_host_first_to_notice()) return;
  char text[MPI_MAX_ERROR_STRING];
  int bytes = snprintf(text, sizeof text,
                       "device data goes through host memory, because %s. To avoid that, %s.", cause, remedy);
  if (fatal) hy_fatal("%s HALYARD_GPU_FALLBACK=error makes this fatal.", text);
  hy_packet_send(hy_main_endpoint(&hy_peers.world[0]), HY_PACKET_NOTICE, text, hy_min(bytes, sizeof text - 1),
                 NULL, 0);
}

void hy_gpu_warnings_start(void) {
  hy_packet_handlers[HY_PACKET_NOTICE] = print_first;
  hy_note_fallback = note;
}
