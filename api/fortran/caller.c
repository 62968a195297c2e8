#include "api/fortran/caller.h"

#include <dlfcn.h>
#include <link.h>
#include <stddef.h>
#include <unwind.h>

/* The linker puts this library's code between its header and its dynamic section. */
__attribute__((visibility("hidden"))) extern const char code_start[] __asm__("__ehdr_start");
__attribute__((visibility("hidden"))) extern const char code_end[] __asm__("_DYNAMIC");

typedef struct walk {
  hy_caller caller;
  uintptr_t tool;  /* until its frame has been met */
  bool next_calls; /* the next frame outside this library is the caller's, for all that is known so far */
} walk;

/* The unwinder gives the low end of each frame, from the innermost on. */
static _Unwind_Reason_Code visit(struct _Unwind_Context *context, void *state) {
  walk *w = state;
  uintptr_t code = _Unwind_GetIP(context), low = _Unwind_GetCFA(context);
  if (w->caller.low != 0 && w->caller.high == 0) w->caller.high = low;
  if (w->next_calls && (code < (uintptr_t)code_start || code >= (uintptr_t)code_end)) {
    w->caller = (hy_caller){w->caller.low != 0 ? w->caller.low : low, 0, code};
    w->next_calls = false;
  }
  if (w->tool != 0 && _Unwind_GetRegionStart(context) == w->tool) {
    w->tool = 0;
    w->next_calls = true;
  }
  return w->caller.high != 0 && w->tool == 0 && !w->next_calls ? _URC_NORMAL_STOP : _URC_NO_REASON;
}

hy_caller hy_caller_find(const void *tool) {
  walk w = {.tool = (uintptr_t)tool, .next_calls = true};
  _Unwind_Backtrace(visit, &w);
  return w.caller;
}

bool hy_caller_defines(const hy_caller *caller, const char *symbol) {
  Dl_info place;
  struct link_map *object = NULL;
  if (dladdr1((const void *)caller->code, &place, (void **)&object, RTLD_DL_LINKMAP) == 0) return false;
  if (object->l_name[0] == '\0') return false; /* the program */
  void *handle = dlopen(object->l_name, RTLD_LAZY | RTLD_NOLOAD);
  if (handle == NULL) return false;
  bool defines = dlsym(handle, symbol) != NULL;
  dlclose(handle);
  return defines;
}
