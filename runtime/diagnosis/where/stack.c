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

static bool is_named(const char *path, const char *start) {
  return path != NULL && strncmp(basename(path), start, strlen(start)) == 0;
}

/* This library, its Fortran bindings, and the layers for programs of other MPIs. Each call that is timed
 * asks, so the answers are kept: an address, shifted, with its answer in the lowest bit. They order no other
 * memory.
 */
static bool is_in_mpi(uintptr_t address) {
  static uintptr_t answers[1024];
  uintptr_t *kept = &answers[hy_hash(0, address) % HY_LENGTH(answers)];
  uintptr_t answer = __atomic_load_n(kept, __ATOMIC_RELAXED);
  if (answer >> 1 == address) return (answer & 1) != 0;
  const char *path = find_module(address).path;
  bool inside = is_named(path, "libmpi") || is_named(path, "libhalyard_");
  __atomic_store_n(kept, address << 1 | inside, __ATOMIC_RELAXED);
  return inside;
}

typedef struct walk {
  hy_stack *stack;
  bool from_signal; /* otherwise from the caller of MPI */
  bool begun;
  int steps, most_frames;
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
  return w->stack->count < w->most_frames && ++w->steps < MOST_STEPS ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static void unwind(bool from_signal, int most_frames, hy_stack *out) {
  out->count = 0;
  _Unwind_Backtrace(visit_frame,
                    &(walk){.stack = out, .from_signal = from_signal, .most_frames = most_frames});
}

void hy_stack_of_caller(hy_stack *out) { unwind(false, HY_STACK_FRAMES, out); }

void hy_stack_of_signal(hy_stack *out) { unwind(true, HY_STACK_FRAMES, out); }

hy_call_site hy_call_site_of(const char *noun, const char *call, const void *return_address) {
  uintptr_t frame = (uintptr_t)return_address - 1;
  if (!is_in_mpi(frame)) return (hy_call_site){noun, call, frame};
  hy_stack stack;
  unwind(false, 1, &stack);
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
