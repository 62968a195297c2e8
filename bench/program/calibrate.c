/* --calibrate: times collectives on two communicators, one that always offloads to NCCL and one that never
 * does, and finds the sizes from which NCCL stays ahead. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "bench.h"

enum { LEAST_BYTES = 4 << 10, GROWTH = 4 };
enum { MOVE, REDUCE, THRESHOLDS };
static const int64_t NEVER = (int64_t)1 << 50;
static const char *const SETTINGS[] = {"HALYARD_NCCL_MOVE_BYTES", "HALYARD_NCCL_REDUCE_BYTES"};

static const struct subject {
  const char *name;
  int threshold;
  bool block_for_each; /* the case's size is that of one block, and the threshold counts them all */
} SUBJECTS[] = {
    {"coll/alltoall", MOVE, true},
    {"coll/allgather", MOVE, true},
    {"coll/bcast", MOVE, false},
    {"coll/allreduce", REDUCE, false},
};

typedef struct calibration {
  bench *b;
  double seconds;
  int64_t most_bytes;
  MPI_Comm own, nccl;
  MPI_T_pvar_session session;
  MPI_T_pvar_handle offloads;
  const char *failure;
} calibration;

static MPI_Comm duplicate_world(const char *offloads) {
  MPI_Info info;
  MPI_Comm comm;
  MPI_Info_create(&info);
  MPI_Info_set(info, "halyard_nccl", offloads);
  MPI_Comm_dup_with_info(MPI_COMM_WORLD, info, &comm);
  MPI_Info_free(&info);
  return comm;
}

static double measure(calibration *c, MPI_Comm comm) {
  c->b->comm = comm;
  bench_result result = bench_measure(c->b, c->seconds);
  unsigned long long offloads = 0;
  MPI_T_pvar_readreset(c->session, c->offloads, &offloads);
  if (result.skipped != NULL || result.wrong) c->failure = "a collective did not move its data";
  if (comm == c->nccl && offloads == 0)
    c->failure =
        "NCCL was not used. It needs two or more ranks with a GPU each; HALYARD_LOG=paths says what is amiss";
  return result.median;
}

/* Returns the size from which NCCL won every measurement. */
static int64_t compare(calibration *c, const struct subject *subject) {
  bench *b = c->b;
  for (b->row = bench_cases; strcmp(b->row->name, subject->name) != 0;) b->row++;
  if (b->rank == 0) printf("\n# %s\n# %-10s %14s %14s\n", subject->name, "Size", "Own (us)", "NCCL (us)");
  int64_t threshold = NEVER, blocks = subject->block_for_each ? b->ranks : 1;
  for (int64_t bytes = LEAST_BYTES; bytes <= c->most_bytes; bytes *= GROWTH) {
    b->bytes = (bytes + blocks - 1) / blocks;
    double own = measure(c, c->own), nccl = measure(c, c->nccl);
    if (c->failure != NULL) break;
    if (b->rank == 0) printf("%-12" PRId64 " %14.1f %14.1f\n", bytes, own * 1e6, nccl * 1e6);
    threshold = nccl >= own ? NEVER : threshold < bytes ? threshold : bytes;
  }
  return threshold;
}

static void calibrate(calibration *c) {
  int64_t thresholds[THRESHOLDS] = {0};
  c->own = duplicate_world("false");
  c->nccl = duplicate_world("true");
  for (size_t i = 0; i < sizeof SUBJECTS / sizeof *SUBJECTS && c->failure == NULL; i++) {
    int64_t found = compare(c, &SUBJECTS[i]), *threshold = &thresholds[SUBJECTS[i].threshold];
    if (found > *threshold) *threshold = found;
  }
  MPI_Comm_free(&c->nccl);
  MPI_Comm_free(&c->own);
  bench_release_buffers(true);
  if (c->b->rank != 0 || c->failure != NULL) return;
  puts("\n# Settings for jobs of this shape:");
  if (thresholds[MOVE] == NEVER && thresholds[REDUCE] == NEVER) {
    puts("export HALYARD_NCCL=never");
    return;
  }
  for (int i = 0; i < THRESHOLDS; i++)
    printf("export %s=%" PRId64 "%s\n", SETTINGS[i], thresholds[i] >> (thresholds[i] == NEVER ? 30 : 10),
           thresholds[i] == NEVER ? "G  # NCCL did not win" : "K");
}

bool bench_calibrate(bench *b, double seconds, int64_t most_bytes) {
  calibration c = {.b = b, .seconds = seconds, .most_bytes = most_bytes};
  int level = 0, index = 0, count = 0;
  MPI_T_init_thread(MPI_THREAD_SINGLE, &level);
  if (MPI_T_pvar_get_index("halyard_nccl_operations", MPI_T_PVAR_CLASS_COUNTER, &index) == MPI_SUCCESS) {
    MPI_T_pvar_session_create(&c.session);
    MPI_T_pvar_handle_alloc(c.session, index, NULL, &c.offloads, &count);
    MPI_T_pvar_start(c.session, c.offloads);
    calibrate(&c);
    MPI_T_pvar_session_free(&c.session);
  } else {
    c.failure = "this MPI is not Halyard";
  }
  MPI_T_finalize();
  if (b->rank == 0 && c.failure != NULL) fprintf(stderr, "halyard-bench: --calibrate: %s\n", c.failure);
  return c.failure == NULL;
}
