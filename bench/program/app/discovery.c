/* Patterns in which a receiver does not know who sends, or how much. */
#include <stdlib.h>

#include "patterns.h"

enum { SPARSE = 3, TASKS_EACH = 4, TASK_TAG = 1, RESULT_TAG, STOP_TAG };

/* Several of a rank's messages may go to one rank. */
static int sparse_dest(const app *a, int source, int message) {
  return (source + 1 + app_draw(a, source * SPARSE + message, a->all.size - 1)) % a->all.size;
}

static int sparse_count(const app *a, int source, int message) {
  return app_draw_count(a, source, message, a->mean / SPARSE + 1);
}

/* A rank may be one step ahead, so steps alternate between two tags. */
static int sparse_tag(const app *a) { return (int)(a->step % 2); }

/* A message's first element is its number. */
static void sparse_send(app *a, bool synchronous, MPI_Request requests[SPARSE]) {
  double *data = a->send;
  for (int i = 0; i < SPARSE; i++) {
    int count = sparse_count(a, a->all.rank, i);
    data[0] = i;
    app_fill(a, data + 1, count, a->all.rank, i);
    (synchronous ? MPI_Issend : MPI_Isend)(data, count + 1, MPI_DOUBLE, sparse_dest(a, a->all.rank, i),
                                           sparse_tag(a), a->all.comm, &requests[i]);
    data += count + 1;
  }
}

static void sparse_receive(app *a, int source) {
  MPI_Status status;
  int count = 0;
  MPI_Recv(a->receive, a->most + SPARSE, MPI_DOUBLE, source, sparse_tag(a), a->all.comm, &status);
  MPI_Get_count(&status, MPI_DOUBLE, &count);
  int message = (a->receive[0] == 1) + 2 * (a->receive[0] == 2);
  a->wrong |= count - 1 != sparse_count(a, status.MPI_SOURCE, message) ||
              sparse_dest(a, status.MPI_SOURCE, message) != a->all.rank;
  app_check(a, a->receive + 1, count - 1, status.MPI_SOURCE, message);
}

/* Hoefler's nonblocking consensus: a rank enters a barrier when its messages have been received. */
static void consensus_step(app *a) {
  MPI_Request sends[SPARSE], barrier = MPI_REQUEST_NULL;
  MPI_Status status, statuses[SPARSE];
  sparse_send(a, true, sends);
  for (int found = 0, sent = 0, done = 0; !done;) {
    MPI_Iprobe(MPI_ANY_SOURCE, sparse_tag(a), a->all.comm, &found, &status);
    if (found) sparse_receive(a, status.MPI_SOURCE);
    if (sent) {
      MPI_Test(&barrier, &done, MPI_STATUS_IGNORE);
    } else {
      MPI_Testall(SPARSE, sends, &sent, statuses);
      if (sent) MPI_Ibarrier(a->all.comm, &barrier);
    }
  }
}
const app_pattern app_sparse_consensus = {APP_KIND, .step = consensus_step};

static void counted_step(app *a) {
  MPI_Request sends[SPARSE];
  for (int rank = 0; rank < a->all.size; rank++) a->numbers[rank] = 0;
  for (int i = 0; i < SPARSE; i++) a->numbers[sparse_dest(a, a->all.rank, i)]++;
  MPI_Allreduce(MPI_IN_PLACE, a->numbers, a->all.size, MPI_INT, MPI_SUM, a->all.comm);
  sparse_send(a, false, sends);
  for (int i = 0; i < a->numbers[a->all.rank]; i++) sparse_receive(a, MPI_ANY_SOURCE);
  bench_wait_all(SPARSE, sends);
}
const app_pattern app_sparse_counted = {APP_KIND, .step = counted_step};

static double *allocate(size_t bytes) {
  double *data = malloc(bytes);
  if (data == NULL) MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
  return data;
}

static void send_object(app *a, int dest) {
  int bytes = a->count * (int)sizeof(double);
  double *data = allocate(bytes);
  app_fill(a, data, a->count, a->all.rank, 0);
  MPI_Send(data, bytes, MPI_BYTE, dest, 0, a->all.comm);
  free(data);
}

static void receive_object(app *a, int source) {
  MPI_Message message;
  MPI_Status status;
  int bytes = 0;
  MPI_Mprobe(source, MPI_ANY_TAG, a->all.comm, &message, &status);
  MPI_Get_count(&status, MPI_BYTE, &bytes);
  double *data = allocate(bytes);
  MPI_Mrecv(data, bytes, MPI_BYTE, &message, &status);
  a->wrong |= bytes != a->count * (int)sizeof(double);
  app_check(a, data, bytes / (int)sizeof(double), source, 0);
  free(data);
}

/* In each pair, the ranks take turns to send an object of a size that only the sender knows. */
static void objects_step(app *a) {
  int partner = a->all.rank ^ 1;
  if (partner < a->all.size) ((a->all.rank + a->step) % 2 ? receive_object : send_object)(a, partner);
}
const app_pattern app_objects = {APP_KIND, .step = objects_step};

static void hand_out(app *a, int worker, int task, int tasks) {
  app_fill(a, a->send, a->count, 0, worker);
  MPI_Send(a->send, task < tasks ? a->count : 0, MPI_DOUBLE, worker, task < tasks ? TASK_TAG : STOP_TAG,
           a->all.comm);
}

static void manage(app *a) {
  int workers = a->all.size - 1, tasks = TASKS_EACH * workers;
  for (int task = 0; task < workers; task++) hand_out(a, task + 1, task, tasks);
  for (int done = 0; done < tasks; done++) {
    MPI_Status status;
    MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, a->all.comm, &status);
    MPI_Recv(a->receive, a->count, MPI_DOUBLE, status.MPI_SOURCE, status.MPI_TAG, a->all.comm, &status);
    app_check(a, a->receive, a->count, status.MPI_SOURCE, 0);
    hand_out(a, status.MPI_SOURCE, workers + done, tasks);
  }
}

static void serve(app *a) {
  for (;;) {
    MPI_Status status;
    MPI_Recv(a->receive, a->most, MPI_DOUBLE, 0, MPI_ANY_TAG, a->all.comm, &status);
    if (status.MPI_TAG == STOP_TAG) return;
    app_check(a, a->receive, a->count, 0, a->all.rank);
    app_fill(a, a->send, a->count, a->all.rank, 0);
    MPI_Send(a->send, a->count, MPI_DOUBLE, 0, RESULT_TAG, a->all.comm);
  }
}

static void farm_step(app *a) { (a->all.rank == 0 ? manage : serve)(a); }
const app_pattern app_task_farm = {APP_KIND, .step = farm_step, .calls = 2 * TASKS_EACH};
