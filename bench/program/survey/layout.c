/* Which ranks are on which node, and which of them measure. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "survey.h"

enum { LANES_WITHOUT_GPUS = 8, NAMES_SHOWN = 6 };

static void describe_self(survey_rank *own, const bench_gpu *gpu, int rank) {
  *own = (survey_rank){.gpu = *gpu};
  gethostname(own->host, sizeof own->host - 1);
  for (char *at = own->host; *at != '\0'; at++)
    if (iscntrl((unsigned char)*at)) *at = '?';
  MPI_Comm node;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  MPI_Allreduce(&rank, &own->node, 1, MPI_INT, MPI_MIN, node);
  MPI_Comm_free(&node);
}

static bool same_gpu(const survey *s, int a, int b) {
  return memcmp(s->ranks[a].gpu.uuid, s->ranks[b].gpu.uuid, sizeof s->ranks->gpu.uuid) == 0;
}

static void add_gpu_lane(survey *s, int rank) {
  survey_node *node = &s->nodes[s->ranks[rank].node];
  for (int lane = 0; lane < node->lane_count; lane++) {
    if (!same_gpu(s, node->lanes[lane], rank)) continue;
    if (rank == s->rank) s->flaws |= 1U << SURVEY_SHARED_GPU;
    return;
  }
  if (node->lane_count < SURVEY_MOST_LANES) node->lanes[node->lane_count++] = rank;
}

static void spread_lanes(survey *s) {
  struct {
    int size, seen;
  } *counts = bench_allocate(s->node_count * sizeof *counts);
  for (int rank = 0; rank < s->size; rank++) counts[s->ranks[rank].node].size++;
  for (int rank = 0; rank < s->size; rank++) {
    int index = s->ranks[rank].node, stride = (counts[index].size - 1) / LANES_WITHOUT_GPUS + 1;
    if (counts[index].seen++ % stride == 0) s->nodes[index].lanes[s->nodes[index].lane_count++] = rank;
  }
  free(counts);
}

void survey_lay_out(survey *s, const bench_gpu *gpu) {
  MPI_Comm_rank(MPI_COMM_WORLD, &s->rank);
  MPI_Comm_size(MPI_COMM_WORLD, &s->size);
  survey_rank own;
  describe_self(&own, gpu, s->rank);
  s->ranks = bench_allocate(s->size * sizeof own);
  MPI_Allgather(&own, sizeof own, MPI_BYTE, s->ranks, sizeof own, MPI_BYTE, MPI_COMM_WORLD);
  int with_gpu = 0;
  for (int rank = 0; rank < s->size; rank++) {
    survey_rank *one = &s->ranks[rank];
    one->node = one->node == rank ? s->node_count++ : s->ranks[one->node].node; /* it held the first rank */
    with_gpu += one->gpu.bus_id[0] != '\0';
  }
  s->gpus = with_gpu == s->size;
  if (with_gpu > 0 && gpu->bus_id[0] == '\0') s->flaws |= 1U << SURVEY_NO_GPU;
  s->nodes = bench_allocate(s->node_count * sizeof *s->nodes);
  for (int rank = 0; s->gpus && rank < s->size; rank++) add_gpu_lane(s, rank);
  if (!s->gpus) spread_lanes(s);
}

void survey_print_ranks(const survey *s, const int *ranks, int count, bool as_ranks) {
  bool *named = bench_allocate(s->node_count);
  int names = 0;
  for (int i = 0; i < count; i++) {
    const survey_rank *one = &s->ranks[ranks[i]];
    if (named[one->node]) continue;
    named[one->node] = !as_ranks;
    if (names++ >= NAMES_SHOWN) continue;
    printf("%s%s", names > 1 ? ", " : "", one->host);
    if (as_ranks) printf(" (rank %d%s%s)", ranks[i], s->gpus ? ", GPU " : "", s->gpus ? one->gpu.bus_id : "");
  }
  if (names > NAMES_SHOWN) printf(" and %d more", names - NAMES_SHOWN);
  free(named);
}
