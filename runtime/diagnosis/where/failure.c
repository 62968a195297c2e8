#include "runtime/diagnosis/where/failure.h"

#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/diagnosis/where/describe.h"
#include "runtime/job/job.h"
#include "runtime/job/services.h"

static char location[HY_LOCATION_BYTES];

/* Only the first thread to fail speaks. */
static bool is_first(void) {
  static bool taken;
  return !__atomic_exchange_n(&taken, true, __ATOMIC_RELAXED);
}

static int own_rank(void) { return hy_job.size > 0 ? hy_job.rank : -1; }

void hy_failure_locate(const hy_call_site *made) {
  hy_stack stack;
  hy_stack_of_caller(&stack);
  if (stack.count == 0 || !is_first()) return;
  hy_location_write(&stack, made, location);
  if (hy_job_tell_location("failed", location)) return;
  hy_bytes text = {0};
  hy_describe_locations(&text, &(hy_located){own_rank(), NULL, location}, 1);
  dprintf(STDERR_FILENO, "%s", hy_bytes_front(&text));
  hy_bytes_free(&text);
}

static void say(const char *text) {
  if (write(STDERR_FILENO, text, strlen(text)) < 0) return;
}

/* The heap may be damaged or locked, so another process reads the symbols. */
void hy_failure_locate_crash(int signal_number) {
  static char mpirun[PATH_MAX], heading[96];
  hy_stack stack;
  if (!is_first()) return;
  hy_stack_of_signal(&stack);
  hy_location_write(&stack, NULL, location);
  if (hy_job_tell_location("failed", location)) return;
  char who[32] = "";
  if (own_rank() >= 0) snprintf(who, sizeof who, "rank %d: ", own_rank());
  snprintf(heading, sizeof heading, "halyard: %scrashed with signal %d\n", who, signal_number);
  say(heading);
  char *const words[] = {mpirun, HY_DESCRIBE_FLAG, location, NULL};
  int status = 1;
  pid_t child = 0;
  if (hy_job_find_mpirun(mpirun) && posix_spawn(&child, mpirun, NULL, NULL, words, environ) == 0)
    waitpid(child, &status, 0);
  if (status != 0) say(location);
}
