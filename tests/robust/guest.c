/* A host program like Java or Julia: it uses SIGSEGV itself, and loads the library that argv[1] names late.
 */
#include <dlfcn.h>
#include <mpi.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>

#include "tests/robust/require.h"

#define CALL(name, ...) \
  REQUIRE(((__typeof__(name) *)dlsym(library, #name))(__VA_ARGS__) == MPI_SUCCESS, #name)

static struct sigaction actions[NSIG];
static sigset_t blocked;
static char *page;
static volatile sig_atomic_t faults;

static void unprotect(int signal_number) {
  (void)signal_number;
  faults++;
  mprotect(page, 1, PROT_READ | PROT_WRITE); /* NOLINT(bugprone-signal-handler): a plain system call */
}

static void check_signals(const char *when) {
  sigset_t mask;
  sigprocmask(SIG_BLOCK, NULL, &mask);
  for (int number = 1; number < NSIG; number++) {
    struct sigaction now = {0};
    sigaction(number, NULL, &now);
    REQUIRE(now.sa_handler == actions[number].sa_handler && now.sa_flags == actions[number].sa_flags &&
                sigismember(&mask, number) == sigismember(&blocked, number),
            "signal %d changed after %s", number, when);
  }
  int before = faults;
  mprotect(page, 1, PROT_NONE);
  *(volatile char *)page = 1;
  REQUIRE(faults == before + 1, "the handler did not run after %s", when);
}

int main(int argc, char **argv) {
  REQUIRE(argc == 2, "usage: robust_guest LIBRARY");
  page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  sigaction(SIGSEGV, &(struct sigaction){.sa_handler = unprotect}, NULL);
  sigprocmask(SIG_BLOCK, NULL, &blocked);
  for (int number = 1; number < NSIG; number++) sigaction(number, NULL, &actions[number]);

  char mmap_code[16];
  memcpy(mmap_code, dlsym(RTLD_DEFAULT, "mmap"), sizeof mmap_code);

  void *library = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
  REQUIRE(library != NULL, "%s", dlerror());
  check_signals("loading");
  CALL(MPI_Init, NULL, NULL);
  check_signals("MPI_Init");
  int ranks = 1;
  CALL(MPI_Allreduce, MPI_IN_PLACE, &ranks, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  check_signals("MPI_Allreduce");
  bool has_rdma = access("/dev/infiniband", F_OK) == 0;
  REQUIRE(has_rdma || memcmp(mmap_code, dlsym(RTLD_DEFAULT, "mmap"), sizeof mmap_code) == 0,
          "mmap was patched on a host without RDMA");
  CALL(MPI_Finalize);
  check_signals("MPI_Finalize");
  printf("%d\n", ranks);
  return 0;
}
