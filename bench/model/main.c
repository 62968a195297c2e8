#include <getopt.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench/model/model.h"

static const char USAGE[] =
    "usage: halyard-model [OPTION...] [COLLECTIVE...]\n"
    "Plays the library's schedules on its cost model, from 8 B to 64 MiB, and prints for each collective "
    "and\n"
    "machine the worst ratio to the best published algorithm, and the largest step at a change of "
    "algorithm.\n\n"
    "  --nodes N,...  the numbers of nodes (default 2,3,16,25,256,2047,2048)\n"
    "  --ranks N,...  the ranks on each (default 4,8,128)\n"
    "  --bytes N      only this size: of a block, or else of the data\n"
    "  --device       use the costs of GPUs\n"
    "  --latency US   play with this latency between nodes; the algorithms stay as chosen\n"
    "  --each         also print each size\n"
    "  --sample       play a sample of the ranks, as large machines always do\n";

enum { MOST_BYTES = 64 << 20, MOST_NODES = 4096, MOST_NODE_SIZE = 256, MOST_VALUES = 32 };

typedef struct collective {
  const char *name;
  hy_coll_kind kind;
  bool by_block;  /* its size is that of a block, of which some rank has one for each other */
  int most_ranks; /* that are all played; more take the sample */
  sample sample;  /* ALL_RANKS if none would be fair, and then larger machines are left out */
} collective;

static const collective collectives[] = {
    {"barrier", HY_COLL_BARRIER, false, 1024, FIRST_RAIL},
    {"bcast", HY_COLL_BCAST, false, 256, FIRST_RAIL},
    {"gather", HY_COLL_GATHER, true, 1 << 20, ALL_RANKS},
    {"scatter", HY_COLL_SCATTER, true, 1 << 20, ALL_RANKS},
    {"allgather", HY_COLL_ALLGATHER, true, 256, FIRST_NODE},
    {"alltoall", HY_COLL_ALLTOALL, true, 256, FIRST_NODE},
    {"reduce", HY_COLL_REDUCE, false, 256, FIRST_RAIL},
    {"allreduce", HY_COLL_ALLREDUCE, false, 256, FIRST_RAIL},
    {"reduce_scatter", HY_COLL_REDUCE_SCATTER, true, 4096, FIRST_NODE},
    {"scan", HY_COLL_SCAN, false, 4096, ALL_RANKS},
};

static struct {
  int nodes[MOST_VALUES], ranks[MOST_VALUES]; /* each ends with 0 */
  int bytes[2], latency[2];
  bool device, each, sample;
} options = {{2, 3, 16, 25, 256, 2047, 2048}, {4, 8, 128}, {0}, {0}, false, false, false};

static hy_machine_costs costs;

void fail(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  fputs("halyard-model: ", stderr);
  vfprintf(stderr, format, arguments);
  fputc('\n', stderr);
  va_end(arguments);
  exit(1);
}

void *allocate(size_t bytes) {
  void *memory = calloc(bytes + 1, 1);
  if (memory == NULL) fail("out of memory for %zu bytes", bytes);
  return memory;
}

/* One team serves all ranks in turn, because dividing it takes time for every member. */
typedef struct job {
  machine machine;
  hy_team team;
  int *by_rail;    /* the ranks, rail after rail */
  int64_t *bounds; /* of a reduce-scatter */
} job;

static job create_job(int nodes, int node_size) {
  int size = nodes * node_size, *node_of = allocate(size * sizeof(int));
  job self = {{&costs, nodes, node_size},
              {.size = size},
              allocate(size * sizeof(int)),
              allocate((size + 1) * sizeof(int64_t))};
  for (int rank = 0; rank < size; rank++) {
    node_of[rank] = rank / node_size;
    self.by_rail[rank % node_size * nodes + rank / node_size] = rank;
  }
  if (hy_team_divide(&self.team, node_of, nodes) != MPI_SUCCESS) fail("out of memory for a team");
  if (self.team.levels != NULL) self.team.levels->part.on_node = true;
  free(node_of);
  return self;
}

static void destroy_job(job *self) {
  hy_team_deinit(&self->team);
  free(self->by_rail);
  free(self->bounds);
}

static void become(job *self, int rank) {
  hy_levels *levels = self->team.levels;
  self->team.rank = rank;
  if (levels == NULL) return;
  hy_place place = levels->places[rank];
  levels->part.rank = place.rank;
  levels->part.ranks = levels->members + levels->starts[place.part];
  levels->leaders.rank = place.rank == 0 ? place.part : MPI_UNDEFINED;
  levels->rail.rank = place.part;
  levels->rail.ranks = self->by_rail + place.rank * self->machine.nodes;
}

/* Records one rank's schedule for doubles, with rank 0 for the root. */
static void plan(job *self, hy_coll_kind kind, int64_t bytes, int rank) {
  become(self, rank);
  const hy_team *team = &self->team;
  hy_schedule *schedule = begin_schedule(rank, options.device);
  hy_buffer in = hy_scratch(schedule, HY_HOST, bytes / 8, hy_type_of(MPI_DOUBLE)),
            out = hy_scratch_like(schedule, &in);
  hy_buffers sent = {in, NULL}, received = {out, NULL};
  hy_reduction sum = {hy_op_of(MPI_SUM), in, out, NULL};
  switch (kind) {
    case HY_COLL_BARRIER:
      hy_plan_barrier(schedule, team);
      break;
    case HY_COLL_BCAST:
      hy_plan_bcast(schedule, team, in, 0);
      break;
    case HY_COLL_GATHER:
      hy_plan_gather(schedule, team, in, &received, 0, true);
      break;
    case HY_COLL_SCATTER:
      hy_plan_scatter(schedule, team, &sent, out, 0, true);
      break;
    case HY_COLL_ALLGATHER:
      hy_plan_allgather(schedule, team, in, &received);
      break;
    case HY_COLL_ALLTOALL:
      hy_plan_alltoall(schedule, team, &sent, &received);
      break;
    case HY_COLL_REDUCE:
      if (rank != 0) sum.out = hy_buffer_slice(&out, 0, 0);
      hy_plan_reduce(schedule, team, &sum, 0);
      break;
    case HY_COLL_ALLREDUCE:
      hy_plan_reduce(schedule, team, &sum, HY_ALL);
      break;
    case HY_COLL_REDUCE_SCATTER:
      if (self->bounds[1] != bytes)
        for (int i = 0; i <= team->size; i++) self->bounds[i] = i * bytes;
      sum.in = hy_buffer_slice(&in, 0, in.count * team->size);
      sum.bounds = self->bounds;
      hy_plan_reduce_scatter(schedule, team, &sum);
      break;
    default:
      hy_plan_scan(schedule, team, &sum, true);
  }
}

typedef struct findings {
  double ratio, step;
  int64_t ratio_bytes, step_bytes;
} findings;

static double measure(job *self, const collective *c, int64_t bytes, findings *worst) {
  const machine *m = &self->machine;
  sample s = options.sample || rank_count(m) > c->most_ranks ? c->sample : ALL_RANKS;
  forget_steps();
  for (int rank = 0; rank < rank_count(m); rank++)
    if (is_sampled(m, s, rank)) plan(self, c->kind, bytes, rank);
  double time = play(m, s);
  double published =
      published_time(m, c->kind, (double)bytes * (c->kind == HY_COLL_REDUCE_SCATTER ? rank_count(m) : 1));
  if (time / published > worst->ratio)
    *worst = (findings){time / published, worst->step, bytes, worst->step_bytes};
  if (options.each)
    printf("  %9" PRId64 " B %10.1f us, published %10.1f us, %.2fx\n", bytes, time, published,
           time / published);
  return time;
}

/* Equal for sizes at which the first rank and the last take the same steps with the same partners. */
static uint64_t shape_of(job *self, const collective *c, int64_t bytes) {
  uint64_t shape = 0;
  forget_steps();
  plan(self, c->kind, bytes, 0);
  plan(self, c->kind, bytes, self->team.size - 1);
  for (int i = 0; i < recorded.step_count; i++)
    shape = hy_hash(shape + recorded.steps[i].action, recorded.steps[i].peer);
  return shape;
}

/* Finds the first change of algorithm between two sizes, and plays both sides of it. */
static void measure_switch(job *self, const collective *c, int64_t low, int64_t high, findings *worst) {
  uint64_t shape = shape_of(self, c, low);
  if (shape_of(self, c, high) == shape) return;
  while (high - low > 8) {
    int64_t middle = (low + high) / 16 * 8;
    *(shape_of(self, c, middle) == shape ? &low : &high) = middle;
  }
  /* The time may grow as the size does. */
  double before = measure(self, c, low, worst), after = measure(self, c, high, worst);
  double jump = fmax(before / after, after / before * (double)low / (double)high);
  if (jump > worst->step) *worst = (findings){worst->ratio, jump, worst->ratio_bytes, high};
}

static void report(job *self, const collective *c) {
  const machine *m = &self->machine;
  if (c->sample == ALL_RANKS && rank_count(m) > c->most_ranks) return;
  int64_t most = c->by_block                  ? MOST_BYTES / rank_count(m) / 8 * 8
                 : c->kind == HY_COLL_BARRIER ? 8
                                              : MOST_BYTES,
          bytes = 8;
  if (options.bytes[0] != 0) bytes = most = hy_round_up(options.bytes[0], 8);
  findings worst = {0, 1, 0, 0};
  for (measure(self, c, bytes, &worst); bytes < most; measure(self, c, bytes, &worst)) {
    int64_t next = hy_min(4 * bytes, most);
    measure_switch(self, c, bytes, next, &worst);
    bytes = next;
  }
  printf("%-14s %4d x %3d  ratio %.2f at %8" PRId64 " B  step %.2f at %8" PRId64 " B\n", c->name, m->nodes,
         m->node_size, worst.ratio, worst.ratio_bytes, worst.step, worst.step_bytes);
}

/* Reads a list of fewer than `capacity` numbers, and ends it with 0. */
static void read_numbers(const char *option, const char *text, long least, long most, int *out,
                         int capacity) {
  char *end = NULL;
  for (int i = 0; i == 0 || *end == ','; i++) {
    long value = strtol(i == 0 ? text : end + 1, &end, 10);
    if (value < least || value > most || (*end != ',' && *end != '\0') || i + 1 == capacity)
      fail("--%s takes up to %d numbers from %ld to %ld, and not \"%s\"", option, capacity - 1, least, most,
           text);
    out[i] = (int)value;
    out[i + 1] = 0;
  }
}

static void read_options(int count, char **words) {
  static const struct option known[] = {
      {"nodes", 1, NULL, 'n'},  {"ranks", 1, NULL, 'r'},  {"latency", 1, NULL, 'l'},
      {"bytes", 1, NULL, 'b'},  {"device", 0, NULL, 'd'}, {"each", 0, NULL, 'e'},
      {"sample", 0, NULL, 's'}, {"help", 0, NULL, 'h'},   {0}};
  for (int letter = 0; (letter = getopt_long(count, words, "h", known, NULL)) != -1;) {
    if (letter == 'n') read_numbers("nodes", optarg, 2, MOST_NODES, options.nodes, MOST_VALUES);
    if (letter == 'r') read_numbers("ranks", optarg, 2, MOST_NODE_SIZE, options.ranks, MOST_VALUES);
    if (letter == 'b') read_numbers("bytes", optarg, 1, MOST_BYTES, options.bytes, 2);
    if (letter == 'l') read_numbers("latency", optarg, 1, 1000000, options.latency, 2);
    options.device |= letter == 'd';
    options.each |= letter == 'e';
    options.sample |= letter == 's';
    if (letter != 'h' && letter != '?') continue;
    fputs(USAGE, letter == 'h' ? stdout : stderr);
    exit(letter != 'h');
  }
}

static const collective *named(const char *name) {
  for (size_t i = 0; i < HY_LENGTH(collectives); i++)
    if (strcmp(collectives[i].name, name) == 0) return &collectives[i];
  fail(
      "\"%s\" is none of barrier, bcast, gather, scatter, allgather, alltoall, reduce, allreduce, "
      "reduce_scatter and scan",
      name);
}

int main(int count, char **words) {
  read_options(count, words);
  costs = options.device ? hy_device_costs : hy_host_costs;
  if (options.latency[0] != 0) costs.network.latency = options.latency[0];
  if (hy_types_start() != MPI_SUCCESS) fail("the datatypes cannot be made");
  for (int i = 0; i < (optind < count ? count - optind : (int)HY_LENGTH(collectives)); i++) {
    const collective *c = optind < count ? named(words[optind + i]) : &collectives[i];
    for (const int *ranks = options.ranks; *ranks != 0; ranks++) {
      for (const int *nodes = options.nodes; *nodes != 0; nodes++) {
        job self = create_job(*nodes, *ranks);
        report(&self, c);
        destroy_job(&self);
      }
    }
  }
  return 0;
}
