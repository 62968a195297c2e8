/* What a build without GPU support answers. It has no device memory, so callers reach little of this. */
#include "gpu/gate.h"
#include "gpu/ipc/ipc.h"
#include "gpu/work/work.h"
#include "runtime/base/error.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters)

static const char absence[] = "Halyard was built without GPU support";
static int refuse(void) { return hy_fail(MPI_ERR_UNSUPPORTED_OPERATION, absence); }

bool hy_gpu_start(void) { return false; }
int hy_gpu_count(void) { return 0; }
int hy_gpu_identify(int device, hy_gpu_identity *out) { return refuse(); }
int hy_gpu_driver_version(void) { return 0; }
int hy_gpu_current(void) { return -1; }
int hy_gpu_push(int device) { return refuse(); }
void hy_gpu_pop(void) {}
int hy_gpu_prepare(int device) { return refuse(); }
void hy_gpu_prepare_if_safe(int device) {}
bool hy_gpu_lacks_kernels(int device) { return true; }
int hy_gpu_stream_create(int device, hy_gpu_stream **out) { return refuse(); }
void hy_gpu_stream_destroy(hy_gpu_stream *stream) {}
struct CUstream_st *hy_gpu_stream_handle(const hy_gpu_stream *stream) {
  return NULL;
}
int hy_gpu_stream_wait(hy_gpu_stream *stream, hy_completion *done) { return refuse(); }
void hy_gpu_hold_frees(void) {}
void hy_gpu_allow_frees(void) {}
int hy_gpu_scratch_acquire(int device, int64_t bytes, hy_span *out) { return refuse(); }
int hy_gpu_inbox_acquire(int device, int64_t bytes, hy_span *out) { return refuse(); }
void hy_gpu_close_kept_mappings(void) {}
void hy_gpu_scratch_release(const hy_span *scratch) {}
int hy_gpu_allocate(int device, int64_t bytes, void **out) { return refuse(); }
void hy_gpu_free(int device, void *address) {}
const char *hy_ipc_export(const void *address, int64_t bytes, hy_ipc_key *out) { return absence; }
const char *hy_ipc_acquire(const hy_ipc_key *key, int device, hy_ipc_map **out) { return absence; }
char *hy_ipc_address(const hy_ipc_map *map, uint64_t owner_address) { return NULL; }
void hy_ipc_release(hy_ipc_map *map) {}
int hy_ipc_local_device(const hy_gpu_uuid *gpu) { return -1; }
bool hy_ipc_unreachable(const hy_ipc_key *key, int device) { return true; }
const hy_gpu_uuid *hy_gpu_uuid_of(int device) { return NULL; }
void hy_gpu_trim(void) {}
int hy_gpu_reduce(int arithmetic, const hy_span *sources, int source_count, const hy_span *targets,
                  int target_count, int64_t bytes, hy_completion *done) {
  return refuse();
}
int hy_gpu_copy_and_signal(const hy_span *to, const hy_span *from, int64_t bytes, uint32_t *flag,
                           uint32_t value, hy_completion *done) {
  return refuse();
}
void hy_gpu_flush(void) {}
int hy_gated_stream_create(void *handle, hy_gated_stream **out) { return refuse(); }
void hy_gated_stream_release(hy_gated_stream *stream) {}
int hy_gate_add(hy_gated_stream *stream, hy_gate *gate) { return refuse(); }
void hy_gates_stop(void) {}

// NOLINTEND(misc-unused-parameters)
