/* A build without GPU support has no device interface. */
#include "gpu/query.h"

bool hy_gpu_start(void) { return false; }
