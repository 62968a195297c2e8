/* What this build has, and what it finds at run time. */
#include <dlfcn.h>
#include <glob.h>
#include <limits.h>
#include <mpi.h>
#include <stdio.h>
#include <string.h>

#include "config.h"
#include "gpu/query.h"
#include "runtime/base/system/library.h"
#include "tools/info/info.h"

enum { VERSION_TEXT = 64 };

typedef union version_call {
  void *address;
  const char *(*text)(void);
  int (*number)(int *);
} version_call;

static void as_text(version_call call, char *out) {
  const char *text = call.text();
  text += strcspn(text, "0123456789");
  snprintf(out, VERSION_TEXT, "%.*s", (int)strcspn(text, " "), text);
}

static void as_cuda_number(version_call call, char *out) {
  int number = 0;
  if (call.number(&number) == 0) snprintf(out, VERSION_TEXT, "%d.%d", number / 1000, number % 1000 / 10);
}

static void as_nccl_number(version_call call, char *out) {
  int number = 0;
  if (call.number(&number) == 0)
    snprintf(out, VERSION_TEXT, "%d.%d.%d", number / 10000, number / 100 % 100, number % 100);
}

static void as_hwloc_number(version_call call, char *out) {
  (void)call;
  snprintf(out, VERSION_TEXT, "API %u.%u", hwloc_get_api_version() >> 16,
           hwloc_get_api_version() >> 8 & 0xff);
}

static const struct library {
  const char *name, *soname, *symbol;
  void (*read_version)(version_call call, char *out);
  const char *needed_for;
} LIBRARIES[] = {
    {"hwloc", "libhwloc.so.15", "hwloc_get_api_version", as_hwloc_number, "placement"},
    {"UCX", "libucp.so.0", "ucp_get_version_string", as_text, "jobs on several hosts"},
    {"PMIx", "libpmix.so.2", "PMIx_Get_version", as_text, "srun --mpi=pmix and PRRTE"},
    {"CUDA driver", "libcuda.so.1", "cuDriverGetVersion", as_cuda_number, "device memory"},
    {"NVML", HY_NVML_SONAME, "nvmlInit_v2", NULL, "GPU keys and --map-by gpu"},
    {"NCCL", "libnccl.so.2", "ncclGetVersion", as_nccl_number, "offloaded collectives"},
};

/* Returns the library's path, or NULL. */
static const char *find_library(const struct library *library, version_call *call) {
  Dl_info found;
  hy_symbol symbol = {library->symbol, &call->address, false};
  bool loaded =
      hy_library_load(library->soname, &symbol, 1) == MPI_SUCCESS && dladdr(call->address, &found) != 0;
  return loaded ? found.dli_fname : NULL;
}

/* The version stays empty if it is unknown. */
static const char *examine_library(const struct library *library, char version[VERSION_TEXT]) {
  version_call call;
  const char *path = find_library(library, &call);
  if (path != NULL && library->read_version != NULL) library->read_version(call, version);
  return path;
}

static void print_library(const struct library *library) {
  char version[VERSION_TEXT] = "";
  const char *path = examine_library(library, version);
  if (path != NULL)
    printf("  %-12s %-10s %s\n", library->name, version, path);
  else
    printf("  %-12s %-10s %s is needed only for %s\n", library->name, "not found", library->soname,
           library->needed_for);
}

static const char *find_ucx(void) { return find_library(&LIBRARIES[1], &(version_call){0}); }

static bool ucx_has_cuda(void) {
  const char *path = find_ucx();
  if (path == NULL) return false;
  char module[PATH_MAX];
  glob_t found;
  snprintf(module, sizeof module, "%s", path);
  char *name = strrchr(module, '/') != NULL ? strrchr(module, '/') + 1 : module;
  snprintf(name, sizeof module - (name - module), "ucx/libuct_cuda.so*");
  bool cuda = glob(module, 0, NULL, &found) == 0;
  globfree(&found);
  return cuda;
}

static const char *describe_ucx(void) {
  if (find_ucx() == NULL) return "not available";
  return ucx_has_cuda() ? "between hosts; this UCX can carry device memory"
                        : "between hosts; this UCX lacks CUDA, so device data is staged through the host";
}

void hy_print_software(void) {
  printf("Halyard %s: MPI %d.%d, standard ABI %d.%d, built %s GPU support\n\nLibraries\n", HY_VERSION,
         MPI_VERSION, MPI_SUBVERSION, MPI_ABI_VERSION, MPI_ABI_SUBVERSION,
         HALYARD_HAVE_GPU ? "with" : "without");
  for (size_t i = 0; i < HY_LENGTH(LIBRARIES); i++) print_library(&LIBRARIES[i]);
  printf("\nTransports\n  shm          inside a host\n  ucx          %s\n", describe_ucx());
}

static void put_json_version(const char *key, int major, int minor) {
  char text[VERSION_TEXT];
  snprintf(text, sizeof text, "%d.%d", major, minor);
  hy_json_text(key, text);
}

void hy_json_software(void) {
  hy_json_text("version", HY_VERSION);
  put_json_version("mpi_version", MPI_VERSION, MPI_SUBVERSION);
  put_json_version("abi_version", MPI_ABI_VERSION, MPI_ABI_SUBVERSION);
  hy_json_flag("gpu_support", HALYARD_HAVE_GPU);
  hy_json_open("libraries", '{');
  for (const struct library *library = LIBRARIES; library < LIBRARIES + HY_LENGTH(LIBRARIES); library++) {
    char version[VERSION_TEXT] = "";
    const char *path = examine_library(library, version), *number = version + strcspn(version, "0123456789");
    hy_json_open(library->name, '{');
    hy_json_text("path", path);
    hy_json_text("version", *number != '\0' ? number : NULL);
    hy_json_close('}');
  }
  hy_json_close('}');
  hy_json_open("transports", '[');
  hy_json_text(NULL, "shm");
  if (find_ucx() != NULL) hy_json_text(NULL, "ucx");
  hy_json_close(']');
  hy_json_flag("ucx_has_cuda", ucx_has_cuda());
}

void hy_print_gpus(void) {
  int count = hy_gpu_start() ? hy_gpu_count() : 0;
  printf("\nGPUs\n%s", count > 0 ? "" : "  none that this build can use\n");
  hy_gpu_identity gpu;
  for (int device = 0; device < count; device++)
    if (hy_gpu_identify(device, &gpu) == MPI_SUCCESS) printf("  %-2d %s  %s\n", device, gpu.bus_id, gpu.name);
}

void hy_json_gpus(void) {
  int count = hy_gpu_start() ? hy_gpu_count() : 0;
  hy_json_open("gpus", '[');
  hy_gpu_identity gpu;
  for (int device = 0; device < count; device++) {
    if (hy_gpu_identify(device, &gpu) != MPI_SUCCESS) continue;
    hy_json_open(NULL, '{');
    hy_json_text("name", gpu.name);
    hy_json_text("bus_id", gpu.bus_id);
    hy_json_close('}');
  }
  hy_json_close(']');
}
