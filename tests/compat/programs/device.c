/* Asks for GPU support as the family's programs do, and reduces device memory. */
#include <dlfcn.h>

#include "check.h"

int MPIX_Query_cuda_support(void) __attribute__((weak));

#define DRIVER(name, ...) CHECK(((int (*)())dlsym(driver, name))(__VA_ARGS__) == 0)

int main(void) {
  void *driver = dlopen("libcuda.so.1", RTLD_NOW), *context = NULL, *address = NULL;
  int values[2] = {3, 4};
  MPI_Init(NULL, NULL);
  CHECK(MPIX_Query_cuda_support() == 1);
#ifdef MPICH
  int cuda = 0, hip = 1;
  MPIX_GPU_query_support(MPIX_GPU_SUPPORT_CUDA, &cuda);
  MPIX_GPU_query_support(MPIX_GPU_SUPPORT_HIP, &hip);
  CHECK(cuda == 1 && hip == 0 && MPIX_Query_hip_support() == 0);
#endif
  DRIVER("cuInit", 0);
  DRIVER("cuDevicePrimaryCtxRetain", &context, 0);
  DRIVER("cuCtxSetCurrent", context);
  DRIVER("cuMemAlloc_v2", &address, sizeof values);
  DRIVER("cuMemcpyHtoD_v2", address, values, sizeof values);
  MPI_Allreduce(MPI_IN_PLACE, address, 2, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  DRIVER("cuMemcpyDtoH_v2", values, address, sizeof values);
  printf("%d %d\n", values[0], values[1]);
  return MPI_Finalize();
}
