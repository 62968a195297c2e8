#include "gpu/kernels/module.h"

#include <pthread.h>
#include <stdlib.h>

#include "runtime/engine/work.h"

/* One operation's wait for the kernels. Loading them a second time costs little. */
typedef struct loading {
  hy_work work;
  hy_completion ended, *done;
  int device;
  hy_kernels kernels;
} loading;

extern const unsigned char hy_kernel_image[];
hy_kernels hy_gpu_kernels[HY_GPU_DEVICES];
static CUlibrary library;

/* Under CUDA_MODULE_LOADING=EAGER, the driver then loads the kernels into each context that it makes. */
static int register_library(void) {
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  pthread_mutex_lock(&mutex);
  int err = library != NULL
                ? MPI_SUCCESS
                : HY_CUDA(cuLibraryLoadData, &library, hy_kernel_image, NULL, NULL, 0, NULL, NULL, 0);
  pthread_mutex_unlock(&mutex);
  return err;
}

/* A kernel that is left for its first launch would wait for the whole GPU again. */
static int load_kernel(CUmodule module, const char *name, CUfunction *out) {
  int err = HY_CUDA(cuModuleGetFunction, out, module, name);
  return err != MPI_SUCCESS ? err : HY_CUDA(cuFuncLoad, *out);
}

static HY_COLD int load(int device, hy_kernels *kernels) {
  int err = hy_gpu_push(device);
  if (err != MPI_SUCCESS) return err;
  CUmodule module = NULL;
  err = register_library();
  if (err == MPI_SUCCESS) err = HY_CUDA(cuLibraryGetModule, &module, library);
#define LOAD(name, parameters, body) \
  if (err == MPI_SUCCESS) err = load_kernel(module, #name, &kernels->name);
  HY_KERNELS(LOAD)
  hy_gpu_pop();
  kernels->loaded = err == MPI_SUCCESS;
  return err;
}

static int run_loading(hy_work *work) {
  loading *self = HY_CONTAINER(work, loading, work);
  return load(self->device, &self->kernels);
}

/* A lack of memory may pass, so the next operation tries again. */
static void on_loaded(hy_completion *ended, int err) {
  loading *self = HY_CONTAINER(ended, loading, ended);
  hy_kernels *kernels = &hy_gpu_kernels[self->device];
  hy_completion *done = self->done;
  if (err == MPI_SUCCESS) {
    *kernels = self->kernels;
  } else if (err != MPI_ERR_NO_MEM && !kernels->unusable) {
    char cause[MPI_MAX_ERROR_STRING];
    hy_error_cause(err, cause, sizeof cause);
    hy_note_fallback(cause,
                     "build Halyard with a CUDA toolkit that this driver supports, and use GPUs of compute "
                     "capability 8.0 or more");
    kernels->unusable = true;
  }
  free(self);
  done->run(done, MPI_SUCCESS);
}

int hy_gpu_load_kernels(int device, hy_completion *done) {
  /* The work queue may use only a device that has been used before. */
  if (!hy_gpu_awaits_kernels(device) || hy_gpu_push(device) != MPI_SUCCESS) return MPI_SUCCESS;
  hy_gpu_pop();
  loading *self = hy_allocate_or_abort(sizeof *self);
  *self = (loading){{.run = run_loading, .series = &library}, {on_loaded}, done, .device = device};
  if (hy_work_start(&self->work, &self->ended) == HY_PENDING) return HY_PENDING;
  free(self);
  return MPI_SUCCESS;
}

bool hy_gpu_lacks_kernels(int device) { return !hy_gpu_kernels[device].loaded; }

/* A failure is left for the first work that needs the kernels, which tries again. */
void hy_gpu_preload_kernels(void) {
  static uint64_t tried;
  int count = hy_gpu_started_count();
  if (count == 0 || hy_device_remote_waits > 0 || register_library() != MPI_SUCCESS) return;
  for (int device = 0; device < count; device++) {
    if (hy_gpu_kernels[device].loaded || (tried >> device & 1) != 0 || !hy_gpu_has_context(device)) continue;
    tried |= (uint64_t)1 << device;
    load(device, &hy_gpu_kernels[device]);
  }
}
