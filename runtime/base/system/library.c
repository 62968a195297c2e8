#include "runtime/base/system/library.h"

#include <dlfcn.h>
#include <string.h>

#include "runtime/base/error.h"
#include "runtime/base/system/streams.h"

int hy_library_load(const char *soname, const hy_symbol *symbols, size_t count) {
  hy_reserve_standard_streams();
  void *library = dlopen(soname, RTLD_NOW | RTLD_NODELETE);
  if (library == NULL) return hy_fail(MPI_ERR_OTHER, "cannot load %s", dlerror());
  for (size_t i = 0; i < count; i++) {
    void *address = dlsym(library, symbols[i].name);
    if (address == NULL && !symbols[i].optional)
      return hy_fail(MPI_ERR_UNSUPPORTED_OPERATION, "%s is too old: it lacks %s", soname, symbols[i].name);
    memcpy(symbols[i].slot, &address, sizeof address);
  }
  return MPI_SUCCESS;
}
