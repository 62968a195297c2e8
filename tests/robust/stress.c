/* Mixes every kind of communication, seeded, and checks every byte. Each thread runs passes on its own
 * communicators until the time is up, and at least one. A pass has each kind of round in each placing, once
 * short and once of any length. Before the first pass, messages are exchanged on both sides of each power of
 * two, which is where protocols switch. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/time.h>

#include "tests/robust/decoys.h"
#include "tests/robust/footprint.h"
#include "tests/robust/require.h"
#include "tests/robust/rounds.h"

#define USAGE \
  "usage: robust_stress [-t THREADS] [-l LOG2_OF_MOST_INTS] [-s LOG2_OF_LAST_SWITCH] [-H] [-i] SEED SECONDS"
enum { MOST_THREADS = 16, SHORT_LOG = 6, FIRST_SWITCH_LOG = 8, MOST_LOG = 24 };

static struct {
  int threads, longest_log, last_switch_log;
  bool host_only;   /* -H: never starts CUDA */
  bool interrupted; /* -i: signals interrupt system calls all the time */
  long seed;
  double seconds;
} options = {.threads = 1, .longest_log = 18};

typedef struct worker {
  pthread_t thread;
  int number;
  trial trial;
  decoys decoys;
  long rounds;
  footprint seen;
} worker;

static int world_rank;

/* A count of 0 is drawn, up to 2^most_log. */
static void run_round(worker *w, const round_kind *kind, placing where, int most_log, int count) {
  trial *t = &w->trial;
  t->shared = (uint64_t)options.seed << 40 ^ (uint64_t)w->number << 36 ^ w->rounds;
  t->own = ~t->shared * (2 * world_rank + 3);
  t->count =
      count > 0 ? count : 4 + draw(&t->shared, 1 << (most_log - draw(&t->shared, most_log / 2))) / 4 * 4;
  t->pattern = (int)(w->rounds * 64 % 1000003);
  t->placing = where;
  MPI_Comm_rank(t->comm, &t->rank);
  MPI_Comm_size(t->comm, &t->size);
  snprintf(t->name, sizeof t->name, "seed %ld, rank %d, thread %d, round %ld (%s)", options.seed, world_rank,
           w->number, w->rounds++, kind->name);
  kind->run(t);
  decoys_check(&w->decoys, t->name);
}

static void cross_switches(worker *w, bool has_gpu) {
  for (int log = FIRST_SWITCH_LOG; log <= options.last_switch_log; log++)
    for (placing where = ON_HOST; where <= (has_gpu ? ON_DEVICE : ON_HOST); where++) {
      run_round(w, &one_message, where, log, 1 << log);
      run_round(w, &one_message, where, log, (1 << log) + 4);
    }
}

static void run_pass(worker *w, bool has_gpu) {
  for (placing where = ON_HOST; where < (has_gpu ? PLACINGS : ON_DEVICE); where++)
    for (int kind = 0; kind < round_kind_count; kind++) {
      run_round(w, &round_kinds[kind], where, SHORT_LOG, 0);
      run_round(w, &round_kinds[kind], where, options.longest_log, 0);
    }
}

static void *work(void *argument) {
  worker *w = argument;
  bool has_gpu = !options.host_only && use_gpu(world_rank);
  decoys_post(&w->decoys, w->trial.base);
  MPI_Comm_dup(w->trial.base, &w->trial.comm);
  if (w->number == 0) cross_switches(w, has_gpu);
  double start = MPI_Wtime(), elapsed = 0;
  do {
    run_pass(w, has_gpu);
    int quarter = elapsed > 0 ? (int)(QUARTERS * elapsed / options.seconds) : 0;
    if (w->number == 0) footprint_sample(&w->seen, quarter, has_gpu ? device_mib_taken() : 0);
    elapsed = MPI_Wtime() - start;
    MPI_Allreduce(MPI_IN_PLACE, &elapsed, 1, MPI_DOUBLE, MPI_MAX, w->trial.base);
  } while (elapsed < options.seconds);
  decoys_withdraw(&w->decoys);
  MPI_Comm_free(&w->trial.comm);
  MPI_Comm_free(&w->trial.base);
  return NULL;
}

static void ignore(int signal_number) { (void)signal_number; }

/* The handler is installed without SA_RESTART. */
static void start_interrupting(void) {
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore}, NULL);
  setitimer(ITIMER_REAL, &(struct itimerval){.it_interval.tv_usec = 200, .it_value.tv_usec = 200}, NULL);
}

static void read_options(int argc, char **argv) {
  for (int letter; (letter = getopt(argc, argv, "t:l:s:Hi")) != -1;) {
    REQUIRE(letter != '?', USAGE);
    if (letter == 't') options.threads = atoi(optarg);
    if (letter == 'l') options.longest_log = atoi(optarg);
    if (letter == 's') options.last_switch_log = atoi(optarg);
    options.host_only |= letter == 'H';
    options.interrupted |= letter == 'i';
  }
  REQUIRE(argc - optind == 2, USAGE);
  REQUIRE(options.threads >= 1 && options.threads <= MOST_THREADS, "-t takes 1 to %d", MOST_THREADS);
  REQUIRE(options.longest_log >= SHORT_LOG && options.longest_log <= MOST_LOG, "-l takes %d to %d", SHORT_LOG,
          MOST_LOG);
  REQUIRE(options.last_switch_log <= MOST_LOG, "-s takes up to %d", MOST_LOG);
  if (options.last_switch_log == 0) options.last_switch_log = options.longest_log + 2;
  options.seed = atol(argv[optind]);
  options.seconds = atof(argv[optind + 1]);
}

static void report(const worker *w) {
  if (world_rank == 0) printf("%ld rounds\n", w->rounds);
  if (world_rank == 0) footprint_print(&w->seen);
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__) /* they hold freed memory back */
  footprint_check(&w->seen, world_rank);
#endif
}

int main(int argc, char **argv) {
  static worker workers[MOST_THREADS];
  decoys on_world;
  int provided = 0;
  read_options(argc, argv);
  if (options.interrupted) start_interrupting();
  MPI_Init_thread(NULL, NULL, options.threads > 1 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
  decoys_post(&on_world, MPI_COMM_WORLD);
  for (int i = 0; i < options.threads; i++) {
    workers[i].number = i;
    MPI_Comm_dup(MPI_COMM_WORLD, &workers[i].trial.base);
    if (i > 0) REQUIRE(pthread_create(&workers[i].thread, NULL, work, &workers[i]) == 0, "pthread_create");
  }
  work(&workers[0]);
  for (int i = 1; i < options.threads; i++) pthread_join(workers[i].thread, NULL);
  decoys_withdraw(&on_world);
  report(&workers[0]);
  return MPI_Finalize();
}
