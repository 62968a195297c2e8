#include "transports/shm/cuda/warning.h"

#include <stdio.h>
#include <string.h>

#include "runtime/base/error.h"
#include "runtime/base/settings.h"
#include "runtime/base/trace.h"
#include "transports/shm/host.h"

/* A packet is one of these and then the text. */
typedef enum warning_kind { FALLBACK, LOST_OVERLAP, WARNING_KINDS } warning_kind;

/* One rank of each host tells the job's first rank, which prints the first of each kind that it hears. */
static void print_first(hy_endpoint *from, const void *packet, size_t bytes) {
  static bool printed[WARNING_KINDS];
  const warning_kind *kind = packet;
  if (!printed[*kind])
    fprintf(stderr, "halyard: rank %d: %.*s HALYARD_GPU_FALLBACK=quiet hides this warning.\n",
            from->peer->world_rank, (int)(bytes - sizeof *kind), (const char *)(kind + 1));
  printed[*kind] = true;
}

static void send_warning(warning_kind kind, const char *text) {
  hy_packet_send(hy_main_endpoint(&hy_peers.world[0]), HY_PACKET_NOTICE, &kind, sizeof kind, text,
                 strlen(text));
}

static void note_fallback(const char *cause, const char *remedy) {
  hy_count(HY_COUNTER_GPU_FALLBACKS, 1);
  if (hy_settings.gpu_fallback == HY_GPU_FALLBACK_QUIET) return;
  bool fatal = hy_settings.gpu_fallback == HY_GPU_FALLBACK_ERROR;
  if (!fatal && !hy_shm_host_first_to_notice()) return;
  char text[MPI_MAX_ERROR_STRING];
  snprintf(text, sizeof text, "device data goes through host memory, because %s. To avoid that, %s.", cause,
           remedy);
  if (fatal) hy_fatal("%s HALYARD_GPU_FALLBACK=error makes this fatal.", text);
  send_warning(FALLBACK, text);
}

static void note_lost_overlap(int percent) {
  if (hy_settings.gpu_fallback == HY_GPU_FALLBACK_QUIET || hy_peers.self->local_rank != 0) return;
  char text[MPI_MAX_ERROR_STRING];
  snprintf(
      text, sizeof text,
      "calls on device memory have waited for the default stream and for blocking streams for %d%% of the "
      "run. "
      "If kernels there should overlap with messages, launch them in a stream made with "
      "cudaStreamNonBlocking. "
      "If the program finishes its work on a buffer before passing it to MPI, set HALYARD_GPU_ORDER=none.",
      percent);
  send_warning(LOST_OVERLAP, text);
}

void hy_gpu_warnings_start(void) {
  hy_packet_handlers[HY_PACKET_NOTICE] = print_first;
  hy_note_fallback = note_fallback;
  hy_note_lost_overlap = note_lost_overlap;
}
