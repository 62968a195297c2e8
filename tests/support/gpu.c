#include "tests/support/gpu.h"

#include <dlfcn.h>

#include "tests/support/slow_fill.h"

/* PTX, so that the tests need no device compiler. The stand-in knows this kernel by its name. */
static const char slow_fill_code[] =
    ".version 7.0\n.target sm_80\n.address_size 64\n"
    ".visible .entry slow_fill(.param .align 8 .b8 fill[32]) {\n"
    "  .reg .pred done; .reg .b32 value, narrow; .reg .b64 words, count, end, now, index, step, at;\n"
    "  ld.param.u64 words, [fill]; ld.param.u64 count, [fill+8];\n"
    "  ld.param.u64 end, [fill+16]; ld.param.u32 value, [fill+24];\n"
    "  mov.u64 now, %globaltimer; add.u64 end, end, now;\n"
    "  mov.u32 narrow, %tid.x; cvt.u64.u32 index, narrow;\n"
    "  mov.u32 narrow, %ntid.x; cvt.u64.u32 step, narrow;\n"
    "waiting:\n"
    "  mov.u64 now, %globaltimer; setp.ge.u64 done, now, end; @!done bra waiting;\n"
    "filling:\n"
    "  setp.ge.u64 done, index, count; @done ret;\n"
    "  mad.lo.u64 at, index, 4, words; st.u32 [at], value; add.u64 index, index, step; bra filling;\n"
    "}\n";

CUresult use_device(int index) {
  int count = 0;
  CUcontext context = NULL;
  CUresult result = cuInit(0);
  if (result == CUDA_SUCCESS) result = cuDeviceGetCount(&count);
  if (result == CUDA_SUCCESS) result = cuDevicePrimaryCtxRetain(&context, index % count);
  return result == CUDA_SUCCESS ? cuCtxSetCurrent(context) : result;
}

static CUresult find_slow_fill(CUfunction *out) {
  static __thread struct {
    unsigned long long context_id;
    CUfunction function;
  } loaded[16];
  unsigned long long id = 0;
  CUresult result = cuCtxGetId(NULL, &id);
  size_t slot = id % (sizeof loaded / sizeof *loaded);
  if (result == CUDA_SUCCESS && (loaded[slot].function == NULL || loaded[slot].context_id != id)) {
    CUmodule module;
    result = cuModuleLoadData(&module, slow_fill_code);
    if (result == CUDA_SUCCESS) result = cuModuleGetFunction(&loaded[slot].function, module, "slow_fill");
    if (result == CUDA_SUCCESS) loaded[slot].context_id = id;
  }
  *out = loaded[slot].function;
  return result;
}

CUresult slow_fill(CUstream stream, int *words, size_t count, int value, int delay_us) {
  slow_fill_parameters fill = {words, count, delay_us * INT64_C(1000), value};
  void *arguments[] = {&fill};
  CUfunction function;
  CUresult result = find_slow_fill(&function);
  return result == CUDA_SUCCESS ? cuLaunchKernel(function, 1, 1, 1, 1024, 1, 1, 0, stream, arguments, NULL)
                                : result;
}

bool on_standin(void) { return dlsym(RTLD_DEFAULT, "standin_counter") != NULL; }

long standin_count(const char *name) {
  long (*counter)(const char *) = dlsym(RTLD_DEFAULT, "standin_counter");
  return counter != NULL ? counter(name) : 0;
}

void standin_fail(const char *call, long nth, int result) {
  void (*plan)(const char *, long, int) = dlsym(RTLD_DEFAULT, "standin_plan_failure");
  if (plan != NULL) plan(call, nth, result);
}

void standin_pause(bool paused) {
  void (*adjust)(const char *, long) = dlsym(RTLD_DEFAULT, "standin_adjust");
  if (adjust != NULL) adjust("paused", paused - standin_count("paused"));
}
