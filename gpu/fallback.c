/* Says when the set-up, and not the program, forces device data through the host. */
#include <stdio.h>

#include "gpu/ipc.h"
#include "runtime/base/error.h"
#include "runtime/base/settings.h"
#include "runtime/base/trace.h"
#include "runtime/job/job.h"

bool (*hy_gpu_first_to_notice)(void);

void hy_gpu_note_fallback(const char *cause, const char *remedy) {
  static const char what[] = "device data is going through host memory";
  static bool noted;
  hy_counters[HY_COUNTER_GPU_FALLBACKS]++;
  if (hy_settings.gpu_fallback == HY_GPU_FALLBACK_ERROR)
    hy_fatal("%s, because %s. %s. HALYARD_GPU_FALLBACK=error makes this fatal.", what, cause, remedy);
  if (noted || hy_settings.gpu_fallback == HY_GPU_FALLBACK_QUIET) return;
  noted = true;
  if (hy_gpu_first_to_notice != NULL && !hy_gpu_first_to_notice()) return;
  fprintf(stderr, "halyard: rank %d: %s, because %s. %s. HALYARD_GPU_FALLBACK=quiet hides this notice.\n",
          hy_job.rank, what, cause, remedy);
}
