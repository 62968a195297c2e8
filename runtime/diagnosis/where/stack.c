#include "runtime/diagnosis/where/stack.h"

#include <inttypes.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <unwind.h>

typedef struct module {
  uintptr_t address; /* the question */
  const char *path;  /* empty for the program, and NULL if no file holds the address */
  uintptr_t bias;
} module;

static int match_module(struct dl_phdr_info *info, size_t size, void *data) {
  module *found = data;
  (void)size;
  for (const ElfW(Phdr) *part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum; part++) {
    if (part->p_type != PT_LOAD || found->address - (info->dlpi_addr + part->p_vaddr) >= part->p_memsz)
      continue;
    found->path = info->dlpi_name;
    found->bias = info->dlpi_addr;
    return 1;
  }
  return 0;
}

static module find_module(uintptr_t address) {
  module found = {.address = address};
  dl_iterate_phdr(match_module, &found);
  return found;
}

/* This library, its Fortran bindings, and the layers for programs of other MPIs. */
static bool is_in_mpi(uintptr_t address) {
  const char *path = find_module(address).path;
  return path != NULL && strncmp(basename(path), "libmpi", strlen("libmpi")) == 0;
}

typedef struct walk {
  hy_stack *stack;
  bool from_signal; /* otherwise from the caller of MPI */
  bool begun;
  int steps;
} walk;

/* The compiler's own unwinder: glibc's backtrace would load it first, which a signal handler must not. */
static _Unwind_Reason_Code visit_frame(struct _Unwind_Context *context, void *data) {
  enum { MOST_STEPS = 4 * HY_STACK_FRAMES };
  walk *w = data;
  int interrupted = 0;
  uintptr_t address = _Unwind_GetIPInfo(context, &interrupted);
  if (address == 0) return _URC_NO_REASON;
  address -= !interrupted;
  if (w->from_signal) w->begun |= interrupted != 0;
  if (!w->from_signal && is_in_mpi(address)) {
    w->begun = true;
    w->stack->count = 0; /* what came before was a callback, or a library that MPI uses */
  } else if (w->begun) {
    w->stack->frames[w->stack->count++] = address;
  }
  return w->stack->count < HY_STACK_FRAMES && ++w->steps < MOST_STEPS ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static void unwind(bool from_signal, hy_stack *out) {
  out->count = 0;
  _Unwind_Backtrace(visit_frame, &(walk){.stack = out, .from_signal = from_signal});
}

void hy_stack_of_caller(hy_stack *out) { unwind(false, out); }

void hy_stack_of_signal(hy_stack *out) { unwind(true, out); }

hy_call_site hy_call_site_of(const char *noun, const char *call, const void *return_address) {
  static uintptr_t outside; /* the latest frame that was the program's; it orders no other memory */
  uintptr_t frame = (uintptr_t)return_address - 1;
  if (frame == __atomic_load_n(&outside, __ATOMIC_RELAXED) || !is_in_mpi(frame)) {
    __atomic_store_n(&outside, frame, __ATOMIC_RELAXED);
    return (hy_call_site){noun, call, frame};
  }
  hy_stack stack;
  hy_stack_of_caller(&stack);
  return (hy_call_site){noun, call, stack.count > 0 ? stack.frames[0] : frame};
}

static void write_frame(const char *kind, uintptr_t address, const char *program, const char *folder,
                        char *out) {
  module found = find_module(address);
  const char *path = found.path == NULL ? "/unknown" : *found.path == '\0' ? program : found.path;
  size_t used = strlen(out), room = HY_LOCATION_BYTES - used;
  int length = snprintf(out + used, room, "%s %" PRIxPTR " %s%s%s\n", kind, address - found.bias,
                        *path == '/' ? "" : folder, *path == '/' ? "" : "/", path);
  if (length < 0 || (size_t)length >= room) out[used] = '\0';
}

void hy_location_write(const hy_stack *stack, const hy_call_site *made, char out[HY_LOCATION_BYTES]) {
  char host[HOST_NAME_MAX + 1] = "", program[PATH_MAX] = "", folder[PATH_MAX] = "";
  gethostname(host, sizeof host - 1);
  if (readlink("/proc/self/exe", program, sizeof program - 1) < 0 || getcwd(folder, sizeof folder) == NULL)
    *folder = '\0';
  snprintf(out, HY_LOCATION_BYTES, "%d %s\n", (int)getpid(), host);
  for (int i = 0; stack != NULL && i < stack->count; i++)
    write_frame("frame", stack->frames[i], program, folder, out);
  if (made == NULL || made->call == NULL) return;
  char kind[96];
  snprintf(kind, sizeof kind, "%s:%s", made->noun, made->call);
  write_frame(kind, made->frame, program, folder, out);
}
