#include "tests/robust/rounds.h"

#include <time.h>

enum { MOST_MESSAGES = 4 };

static void dawdle(trial *t) {
  if (draw(&t->own, 8) != 0) return;
  /* The long ones outlast a peer's spinning, so that it sleeps. */
  nanosleep(&(struct timespec){.tv_nsec = draw(&t->own, draw(&t->own, 8) == 0 ? 5000000 : 200000)}, NULL);
}

static void finish(trial *t, MPI_Request *request) {
  dawdle(t);
  int polls = draw(&t->own, 20), done = 0;
  while (polls-- > 0 && !done) MPI_Test(request, &done, MPI_STATUS_IGNORE);
  MPI_Wait(request, MPI_STATUS_IGNORE);
}

static bool on_device(trial *t) {
  return t->placing == ON_EITHER ? draw(&t->own, 2) : t->placing == ON_DEVICE;
}

static array dense(trial *t) { return array_create(on_device(t), 1, t->count, t->count, t->count); }

static array shaped(trial *t, int pieces, uint64_t *state) {
  int block = 1 << draw(state, 3);
  return array_create(on_device(t), pieces, t->count, block, block + draw(state, 3));
}

static MPI_Datatype type_of(trial *t, const array *a) { return array_type(a, draw(&t->own, 4) == 0); }

static void fill(trial *t, array *a, int pattern) {
  array_model(a, 0, pattern, t->rank, 1);
  array_store(a);
}

static void check_and_destroy(trial *t, array *a) {
  array_check(a, t->name);
  array_destroy(a);
}

static void receive(trial *t, array *in, int source, MPI_Request *request) {
  MPI_Datatype type = type_of(t, in);
  if (draw(&t->own, 3) == 0) {
    MPI_Message message;
    MPI_Mprobe(source, MPI_ANY_TAG, t->comm, &message, MPI_STATUS_IGNORE);
    MPI_Imrecv(in->data, 1, type, &message, request);
  } else {
    MPI_Irecv(in->data, 1, type, draw(&t->own, 2) ? source : MPI_ANY_SOURCE, t->pattern, t->comm, request);
  }
  MPI_Type_free(&type);
}

/* The messages share a tag, so only their order tells them apart. */
static void exchange(trial *t) {
  int messages = 1 + draw(&t->shared, MOST_MESSAGES), shift = draw(&t->shared, 8) == 0 ? 0 : 1;
  shift *= 1 + draw(&t->shared, t->size > 1 ? t->size - 1 : 1);
  int target = (t->rank + shift) % t->size, source = (t->rank + t->size - shift) % t->size;
  array out[MOST_MESSAGES], in[MOST_MESSAGES];
  MPI_Request sends[MOST_MESSAGES], receives[MOST_MESSAGES];
  for (int i = 0; i < messages; i++) {
    out[i] = shaped(t, 1, &t->own);
    fill(t, &out[i], t->pattern + i);
    MPI_Datatype type = type_of(t, &out[i]);
    (draw(&t->own, 4) == 0 ? MPI_Issend : MPI_Isend)(out[i].data, 1, type, target, t->pattern, t->comm,
                                                     &sends[i]);
    MPI_Type_free(&type);
  }
  for (int i = 0; i < messages; i++) {
    in[i] = shaped(t, 1, &t->own);
    array_store(&in[i]);
    array_model(&in[i], 0, t->pattern + i, source, 1);
    dawdle(t);
    receive(t, &in[i], source, &receives[i]);
  }
  for (int i = messages - 1; i >= 0; i--) {
    finish(t, &sends[i]);
    check_and_destroy(t, &out[i]);
    finish(t, &receives[i]);
    check_and_destroy(t, &in[i]);
  }
}

/* Contiguous, and then in a drawn shape. */
static void pass_on(trial *t) {
  int source = (t->rank + t->size - 1) % t->size;
  for (int turn = 0; turn < 2; turn++) {
    array out = turn == 0 ? dense(t) : shaped(t, 1, &t->own),
          in = turn == 0 ? dense(t) : shaped(t, 1, &t->own);
    MPI_Datatype type = array_type(&out, false);
    MPI_Request requests[2];
    fill(t, &out, t->pattern);
    array_store(&in);
    array_model(&in, 0, t->pattern, source, 1);
    MPI_Isend(out.data, 1, type, (t->rank + 1) % t->size, t->pattern, t->comm, &requests[0]);
    MPI_Type_free(&type);
    receive(t, &in, source, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    array_destroy(&out);
    check_and_destroy(t, &in);
  }
}

const round_kind one_message = {"one message", pass_on};

static void broadcast(trial *t) {
  int root = draw(&t->shared, t->size);
  array data = shaped(t, 1, &t->own);
  MPI_Datatype type = type_of(t, &data);
  MPI_Request request = MPI_REQUEST_NULL;
  fill(t, &data, t->pattern);
  array_model(&data, 0, t->pattern, root, 1);
  dawdle(t);
  if (draw(&t->shared, 2))
    MPI_Bcast(data.data, 1, type, root, t->comm);
  else
    MPI_Ibcast(data.data, 1, type, root, t->comm, &request);
  MPI_Type_free(&type);
  finish(t, &request);
  check_and_destroy(t, &data);
}

static void reduce(trial *t) {
  array in = dense(t), sum = dense(t);
  const void *source = draw(&t->shared, 2) ? in.data : MPI_IN_PLACE;
  int form = draw(&t->shared, 5), root = draw(&t->shared, t->size), ranks = t->size;
  MPI_Request request = MPI_REQUEST_NULL;
  fill(t, &in, t->pattern);
  fill(t, &sum, t->pattern);
  dawdle(t);
  if (form == 0) {
    MPI_Allreduce(source, sum.data, t->count, MPI_INT, MPI_SUM, t->comm);
  } else if (form == 1) {
    MPI_Iallreduce(source, sum.data, t->count, MPI_INT, MPI_SUM, t->comm, &request);
  } else if (form == 2) {
    MPI_Allreduce_init(source, sum.data, t->count, MPI_INT, MPI_SUM, t->comm, MPI_INFO_NULL, &request);
    MPI_Start(&request);
  } else if (form == 3) {
    MPI_Scan(source, sum.data, t->count, MPI_INT, MPI_SUM, t->comm);
    ranks = t->rank + 1;
  } else {
    MPI_Reduce(t->rank == root ? source : in.data, sum.data, t->count, MPI_INT, MPI_SUM, root, t->comm);
  }
  if (form != 4 || t->rank == root) array_model(&sum, 0, t->pattern, 0, ranks);
  finish(t, &request);
  if (form == 2) MPI_Request_free(&request);
  check_and_destroy(t, &in);
  check_and_destroy(t, &sum);
}

/* An all-to-all or an allgather. */
static void spread(trial *t) {
  bool personal = draw(&t->shared, 2);
  array out = shaped(t, t->size, &t->own), in = shaped(t, t->size, &t->own);
  MPI_Datatype out_type = type_of(t, &out), in_type = type_of(t, &in);
  MPI_Request request = MPI_REQUEST_NULL;
  array_store(&in);
  for (int peer = 0; peer < t->size; peer++) {
    array_model(&out, peer, t->pattern + peer, t->rank, 1);
    array_model(&in, peer, t->pattern + (personal ? t->rank : 0), peer, 1);
  }
  array_store(&out);
  dawdle(t);
  if (draw(&t->shared, 2))
    (personal ? MPI_Alltoall : MPI_Allgather)(out.data, 1, out_type, in.data, 1, in_type, t->comm);
  else
    (personal ? MPI_Ialltoall : MPI_Iallgather)(out.data, 1, out_type, in.data, 1, in_type, t->comm,
                                                &request);
  MPI_Type_free(&out_type);
  MPI_Type_free(&in_type);
  finish(t, &request);
  check_and_destroy(t, &out);
  check_and_destroy(t, &in);
}

typedef enum flavor { CREATED, DYNAMIC, ALLOCATED, FLAVORS } flavor;

/* Returns where the target's array starts. An allocated window brings its own memory for `exposed`. */
static MPI_Aint expose(trial *t, flavor how, array *exposed, int target, MPI_Win *win) {
  MPI_Aint bytes = (MPI_Aint)exposed->bytes, start = 0;
  if (how == CREATED) {
    MPI_Win_create(exposed->data, bytes, 1, MPI_INFO_NULL, t->comm, win);
  } else if (how == ALLOCATED) {
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "halyard_memory_kind", exposed->on_device ? "cuda:device" : "system");
    MPI_Win_allocate(bytes, 1, info, t->comm, &exposed->data, win);
    MPI_Info_free(&info);
  } else {
    MPI_Win_create_dynamic(MPI_INFO_NULL, t->comm, win);
    MPI_Win_attach(*win, exposed->data, bytes);
    MPI_Get_address(exposed->data, &start);
  }
  array_store(exposed);
  MPI_Bcast(&start, 1, MPI_AINT, target, t->comm);
  MPI_Barrier(t->comm);
  return start;
}

/* Ends the accesses so far, everywhere. */
static void settle(trial *t, bool fenced, MPI_Win win) {
  dawdle(t);
  if (fenced) {
    MPI_Win_fence(0, win);
    return;
  }
  MPI_Win_flush_all(win);
  MPI_Barrier(t->comm);
}

/* One rank puts its pattern, the others add theirs, and all get the sum. */
static void access_window(trial *t) {
  flavor how = draw(&t->shared, FLAVORS);
  bool fenced = draw(&t->shared, 2);
  int target = draw(&t->shared, t->size), first = draw(&t->shared, t->size);
  array memory = shaped(t, 1, &t->shared), exposed = memory, own = shaped(t, 1, &t->own);
  MPI_Datatype far = type_of(t, &exposed), near = type_of(t, &own);
  MPI_Win win;
  MPI_Aint start = expose(t, how, &exposed, target, &win);
  fill(t, &own, t->pattern);
  if (fenced)
    MPI_Win_fence(0, win);
  else
    MPI_Win_lock_all(0, win);
  if (t->rank == first) MPI_Put(own.data, 1, near, target, start, 1, far, win);
  settle(t, fenced, win);
  if (t->rank != first) MPI_Accumulate(own.data, 1, near, target, start, 1, far, MPI_SUM, win);
  settle(t, fenced, win);
  MPI_Get(own.data, 1, near, target, start, 1, far, win);
  MPI_Type_free(&far);
  MPI_Type_free(&near);
  settle(t, fenced, win);
  if (!fenced) MPI_Win_unlock_all(win);

  array_model(&own, 0, t->pattern, 0, t->size);
  if (t->rank == target) array_model(&exposed, 0, t->pattern, 0, t->size);
  check_and_destroy(t, &own);
  array_check(&exposed, t->name);
  if (how == DYNAMIC) MPI_Win_detach(win, exposed.data);
  MPI_Win_free(&win);
  array_destroy(&memory);
}

static void replace_communicator(trial *t) {
  int form = draw(&t->shared, 6), rank = 0;
  MPI_Request request = MPI_REQUEST_NULL;
  if (form > 2) return; /* some live long enough to get shared slots */
  MPI_Comm_free(&t->comm);
  MPI_Comm_rank(t->base, &rank);
  if (form == 0)
    MPI_Comm_idup(t->base, &t->comm, &request);
  else
    MPI_Comm_split(t->base, form == 1 && rank % 3 == 2, draw(&t->own, 100), &t->comm);
  finish(t, &request);
}

const round_kind round_kinds[] = {{"exchange", exchange},    {"broadcast", broadcast},
                                  {"reduce", reduce},        {"spread", spread},
                                  {"window", access_window}, {"communicator", replace_communicator}};
const int round_kind_count = sizeof round_kinds / sizeof *round_kinds;
