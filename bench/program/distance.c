/* --distance: how long one cache line takes between ranks 0 and 1. A hypervisor may move its CPUs between
 * cores that share a cache and cores that do not, and every figure then changes with it. It uses no MPI, so
 * that it disturbs none. */
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "bench.h"

enum { PAGE = 4096, SAMPLES = 5, HITS = 100 };

static _Atomic uint64_t *ball;
static uint64_t hit;

void bench_distance_start(const bench *b, const char *path) {
  int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  void *page = file < 0 || posix_fallocate(file, 0, PAGE) != 0
                   ? MAP_FAILED
                   : mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (page == MAP_FAILED) {
    perror(path);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
  }
  close(file);
  ball = page;
  hit = atomic_load(ball);
  MPI_Barrier(b->comm);
}

double bench_distance(const bench *b) {
  double least = 0;
  for (int sample = 0; ball != NULL && sample < SAMPLES; sample++) {
    double start = bench_now();
    for (int i = 0; i < HITS; i++) {
      hit++;
      if (i % 2 == b->rank) atomic_store_explicit(ball, hit, memory_order_relaxed);
      while (atomic_load_explicit(ball, memory_order_relaxed) < hit) continue;
    }
    double each = (bench_now() - start) / HITS;
    if (sample == 0 || each < least) least = each;
  }
  return least;
}
