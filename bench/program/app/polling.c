/* Cheap calls that programs make in their inner loops. */
#include "patterns.h"

enum { CALLS = 64, PENDING = 24 };

static void probe_step(app *a) {
  for (int i = 0; i < CALLS; i++) {
    MPI_Status status;
    int found = 0;
    MPI_Iprobe(MPI_ANY_SOURCE, i % 2 ? MPI_ANY_TAG : i, a->team.comm, &found, &status);
    a->wrong |= found;
  }
}
const app_pattern app_idle_probe = {APP_KIND, .step = probe_step, .calls = CALLS};

static MPI_Request pending[PENDING];

static void test_open(app *a) {
  for (int i = 0; i < PENDING; i++)
    MPI_Irecv(a->receive + i, 1, MPI_DOUBLE, app_source(&a->all, i), i, a->all.comm, &pending[i]);
}

static void test_step(app *a) {
  MPI_Status statuses[PENDING];
  for (int i = 0; i < CALLS; i += 4) {
    int one = 0, any = 0, all = 0, some = 0, which[PENDING];
    MPI_Test(&pending[i % PENDING], &one, statuses);
    MPI_Testany(PENDING, pending, which, &any, statuses);
    MPI_Testall(PENDING, pending, &all, statuses);
    MPI_Testsome(PENDING, pending, &some, which, statuses);
    a->wrong |= one || any || all || some;
  }
}

static void test_close(app *a) {
  for (int i = 0; i < PENDING; i++) MPI_Send(a->send, 0, MPI_DOUBLE, app_dest(&a->all, i), i, a->all.comm);
  bench_wait_all(PENDING, pending);
}
const app_pattern app_idle_test = {APP_KIND, .open = test_open, .step = test_step, .close = test_close,
                                   .calls = CALLS};

enum { QUERIES = 8 };
static int key;

static void queries_open(app *a) {
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &key, NULL);
  MPI_Comm_set_attr(a->all.comm, key, a);
}

static void queries_step(app *a) {
  for (int i = 0; i < CALLS; i += QUERIES) {
    int rank = -1, size = 0, all = 0, bytes = 0, found = 0, inter = 1, flag_bytes = 0;
    MPI_Aint lower = 0, extent = 0;
    void *value = NULL;
    MPI_Comm_rank(a->team.comm, &rank);
    MPI_Comm_size(a->team.comm, &size);
    MPI_Type_size(MPI_DOUBLE, &bytes);
    MPI_Comm_get_attr(a->all.comm, key, (void *)&value, &found);
    MPI_Comm_size(a->all.comm, &all);
    MPI_Comm_test_inter(a->all.comm, &inter);
    MPI_Type_size(MPI_INT, &flag_bytes);
    MPI_Type_get_extent(MPI_DOUBLE, &lower, &extent);
    a->wrong |= rank != a->team.rank || size != a->team.size || all != a->all.size || value != a || inter ||
                bytes != extent || flag_bytes != sizeof(int);
  }
}

static void queries_close(app *a) {
  MPI_Comm_delete_attr(a->all.comm, key);
  MPI_Comm_free_keyval(&key);
}
const app_pattern app_queries = {APP_KIND, .open = queries_open, .step = queries_step, .close = queries_close,
                                 .calls = CALLS};
