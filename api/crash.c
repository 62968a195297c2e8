/* Gives a crash its stack. The handlers are in place before the program's first instruction, and only for
 * signals that have none, so the program's own replace them and no MPI call changes any. A host such as
 * Python or Java, which loads this library later, gets none. */
#include <link.h>
#include <signal.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "runtime/base/settings.h"
#include "runtime/diagnosis/where/failure.h"

static pid_t process; /* the crash of a forked child is its parent's business */

/* The signal is blocked until the handler returns, so it ends the process with the registers of the fault. */
static void on_crash(int number) {
  if (getpid() == process)
    hy_failure_locate_crash(number); /* NOLINT(bugprone-signal-handler): see its header */
  signal(number, SIG_DFL);
  raise(number);
}

static int find_self_or_loader(struct dl_phdr_info *info, size_t size, void *is_self) {
  (void)size;
  for (const ElfW(Phdr) *part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum; part++)
    if (part->p_type == PT_LOAD && (uintptr_t)on_crash - (info->dlpi_addr + part->p_vaddr) < part->p_memsz)
      return *(bool *)is_self = true;
  return info->dlpi_addr == getauxval(AT_BASE) && info->dlpi_addr != 0;
}

/* Whatever dlopen loads is listed after the dynamic loader. */
static bool came_with_program(void) {
  bool is_self = false;
  dl_iterate_phdr(find_self_or_loader, &is_self);
  return is_self;
}

__attribute__((constructor)) static void watch_for_crashes(void) {
  static const int fatal[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};
  static char spare_stack[128 * 1024]; /* for when the main thread's has overflowed */
  if (!came_with_program() || !hy_setting_peek(&hy_settings.crash_stack)) return;
  process = getpid();
  stack_t present;
  if (sigaltstack(NULL, &present) == 0 && (present.ss_flags & SS_DISABLE) != 0)
    sigaltstack(&(stack_t){.ss_sp = spare_stack, .ss_size = sizeof spare_stack}, NULL);
  for (size_t i = 0; i < HY_LENGTH(fatal); i++) {
    struct sigaction before;
    if (sigaction(fatal[i], NULL, &before) == 0 && before.sa_handler == SIG_DFL)
      sigaction(fatal[i], &(struct sigaction){.sa_handler = on_crash, .sa_flags = SA_ONSTACK}, NULL);
  }
}
