/* libgdrapi.so.2, as GDRCopy's README and header describe it. A mapping faults on the CPU, so that all
 * accesses go through the two copy functions, which check them. It opens only with STANDIN_GDRCOPY=1. */
#include "gpu/memory/gdrcopy.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "tests/standin/machine.h"
#include "tests/standin/standin.h"

#define DECLARE(result, name, parameters) HY_EXPORT result name parameters;
HY_GDRCOPY_CALLS(DECLARE)

typedef struct pin {
  uintptr_t address;
  size_t bytes;
  uint64_t epoch; /* from standin_pin */
  char *mapped;
} pin;

static struct gdr { size_t pinned_bytes; } the_session;

gdr_t gdr_open(void) { return machine_number("STANDIN_GDRCOPY", 0) != 0 ? &the_session : NULL; }

int gdr_pin_buffer(gdr_t session, unsigned long address, size_t bytes, uint64_t token, uint32_t space,
                   gdr_mh_t *handle) {
  int planned = standin_note(__func__);
  uint64_t epoch = standin_pin(address, bytes);
  if (planned != 0 || epoch == 0 || token != 0 || space != 0) return planned != 0 ? planned : EINVAL;
  if (session->pinned_bytes + bytes > (size_t)machine_number("STANDIN_APERTURE_MIB", 256) << 20)
    return ENOMEM;
  pin *made = malloc(sizeof *made);
  if (made == NULL) return ENOMEM;
  *made = (pin){address, bytes, epoch, NULL};
  session->pinned_bytes += bytes;
  standin_adjust("pins", 1);
  handle->h = (uintptr_t)made;
  return 0;
}

int gdr_unpin_buffer(gdr_t session, gdr_mh_t handle) {
  pin *gone = (pin *)handle.h;
  if (gone->mapped != NULL) report("gdr_unpin_buffer came before gdr_unmap");
  session->pinned_bytes -= gone->bytes;
  standin_adjust("pins", -1);
  free(gone);
  return 0;
}

int gdr_map(gdr_t session, gdr_mh_t handle, void **mapped, size_t bytes) {
  (void)session;
  pin *pinned = (pin *)handle.h;
  int planned = standin_note(__func__);
  if (planned != 0) return planned;
  if (pinned->address % HY_GDRCOPY_PAGE_BYTES != 0 || bytes > pinned->bytes || pinned->mapped != NULL)
    return EINVAL;
  *mapped = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (*mapped == MAP_FAILED) return ENOMEM;
  pinned->mapped = *mapped;
  return 0;
}

int gdr_unmap(gdr_t session, gdr_mh_t handle, void *mapped, size_t bytes) {
  (void)session;
  ((pin *)handle.h)->mapped = NULL;
  return munmap(mapped, bytes);
}

static int copy(const char *call, gdr_mh_t handle, const char *mapped, void *host, size_t bytes,
                bool stores) {
  const pin *pinned = (pin *)handle.h;
  if (pinned->mapped == NULL || mapped < pinned->mapped || mapped + bytes > pinned->mapped + pinned->bytes)
    report("%s went outside its mapping", call);
  int planned = standin_note(call);
  if (planned == 0)
    standin_access_pinned(pinned->address + (mapped - pinned->mapped), host, bytes, stores, pinned->epoch);
  return planned;
}

int gdr_copy_to_mapping(gdr_mh_t handle, void *mapped, const void *from, size_t bytes) {
  return copy("aperture stores", handle, mapped, (void *)from, bytes, true);
}

int gdr_copy_from_mapping(gdr_mh_t handle, void *to, const void *mapped, size_t bytes) {
  return copy("aperture loads", handle, mapped, to, bytes, false);
}
