#include "runtime/diagnosis/inspect.h"

#include "runtime/base/settings.h"
#include "runtime/diagnosis/check/signatures.h"
#include "runtime/diagnosis/time/timing.h"

bool hy_inspecting;

void hy_inspect_send(const hy_buffer *data, int dest, int tag, const hy_comm *comm, bool starts) {
  if (hy_settings.check != 0) hy_signatures_announce(data, dest, tag, comm);
  if (hy_timing && starts) hy_timing_note_send(comm, dest, tag, data->bytes);
}

HY_NOINLINE int hy_inspect_receive(const hy_status *status, const hy_type *type, const hy_comm *comm) {
  if (hy_timing && comm != NULL && !status->cancelled)
    hy_timing_note_receive(comm, status->source, status->tag, status->bytes);
  return hy_settings.check != 0 ? hy_signatures_check(status, type, comm) : MPI_SUCCESS;
}
