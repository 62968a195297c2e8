#include "runtime/diagnosis/where/stopped.h"

#if __has_include(<elfutils/libdwfl.h>)
#include <elfutils/libdwfl.h>
#include <inttypes.h>

#include "runtime/base/error.h"
#include "runtime/base/system/library.h"
#include "runtime/diagnosis/where/stack.h"

// clang-format off
#define CALLS(X) \
  X(dwfl_begin) X(dwfl_end) X(dwfl_report_end) X(dwfl_build_id_find_debuginfo) X(dwfl_linux_proc_find_elf) \
  X(dwfl_linux_proc_report) X(dwfl_linux_proc_attach) X(dwfl_getthread_frames) X(dwfl_frame_pc) \
  X(dwfl_addrmodule) X(dwfl_module_info) X(dwfl_module_getelf)
// clang-format on
#define FIELD(name) __typeof__(name) *name;
#define SYMBOL(name) {#name, &dw.name, false},

static struct { CALLS(FIELD) } dw;

typedef struct walk {
  Dwfl *session;
  hy_bytes *out;
  int frames;
} walk;

/* Code that lies in no file, such as the kernel's clock_gettime, is left out. */
static int visit_frame(Dwfl_Frame *frame, void *data) {
  walk *w = data;
  Dwarf_Addr address = 0, bias = 0;
  bool interrupted = false;
  if (!dw.dwfl_frame_pc(frame, &address, &interrupted)) return DWARF_CB_ABORT;
  address -= !interrupted;
  Dwfl_Module *module = dw.dwfl_addrmodule(w->session, address);
  const char *path = module != NULL && dw.dwfl_module_getelf(module, &bias) != NULL
                         ? dw.dwfl_module_info(module, NULL, NULL, NULL, NULL, NULL, NULL, NULL)
                         : NULL;
  if (path != NULL && *path == '/') hy_bytes_format(w->out, "frame %" PRIx64 " %s\n", address - bias, path);
  return ++w->frames < HY_STACK_FRAMES ? DWARF_CB_OK : DWARF_CB_ABORT;
}

void hy_stopped_put_frames(hy_bytes *out, pid_t process) {
  const hy_symbol symbols[] = {CALLS(SYMBOL)};
  if (hy_library_load("libdw.so.1", symbols, HY_LENGTH(symbols)) != MPI_SUCCESS) return;
  Dwfl_Callbacks callbacks = {.find_elf = dw.dwfl_linux_proc_find_elf,
                              .find_debuginfo = dw.dwfl_build_id_find_debuginfo};
  Dwfl *session = dw.dwfl_begin(&callbacks);
  if (session == NULL) return;
  if (dw.dwfl_linux_proc_report(session, process) == 0 && dw.dwfl_report_end(session, NULL, NULL) == 0 &&
      dw.dwfl_linux_proc_attach(session, process, true) == 0)
    dw.dwfl_getthread_frames(session, process, visit_frame, &(walk){session, out, 0});
  dw.dwfl_end(session);
}

#else

void hy_stopped_put_frames(hy_bytes *out, pid_t process) { (void)out, (void)process; }

#endif
