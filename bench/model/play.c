/* Plays the recorded steps, event by event in the order of time. A send ends when its message has left, and
 * never waits for its receive. Copies and reductions hold up their list of steps. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "bench/model/model.h"

typedef enum happening { RESUME, STEP_END, ARRIVAL } happening;

typedef struct event {
  double time;
  happening what;
  int index; /* of a list; for an arrival, of the receive */
} event;

typedef struct list_state {
  int cursor, pending, waiter;
  bool computing, ended;
} list_state;

typedef struct message_state {
  int match; /* the step at the other end, or -1 if that rank is not sampled */
  bool posted, arrived;
  double end;
} message_state;

/* When each direction of a link is next free. */
typedef struct link_state {
  double out, in;
} link_state;

static const machine *played;
static sample sampled;
static event *heap;
static int event_count;
static list_state *lists;
static message_state *messages;
static link_state *ports, *cards; /* both have an entry for each rank */

/* Messages that arrive together are taken in the order of their receives. */
static bool precedes(event a, event b) { return a.time < b.time || (a.time == b.time && a.index < b.index); }

static void push(double time, happening what, int index) {
  event added = {time, what, index};
  int at = event_count++;
  for (; at > 0 && precedes(added, heap[(at - 1) / 2]); at = (at - 1) / 2) heap[at] = heap[(at - 1) / 2];
  heap[at] = added;
}

static event pop(void) {
  event first = heap[0], last = heap[--event_count];
  int at = 0;
  for (int child = 1; child < event_count; at = child, child = 2 * at + 1) {
    child += child + 1 < event_count && precedes(heap[child + 1], heap[child]);
    if (!precedes(heap[child], last)) break;
    heap[at] = heap[child];
  }
  heap[at] = last;
  return first;
}

static int rank_of(const step *s) { return recorded.lists[s->list].rank; }

typedef struct endpoint {
  int from, to, step;
} endpoint;

static int compare_endpoints(const void *left, const void *right) {
  const endpoint *a = left, *b = right;
  return a->from != b->from ? a->from - b->from : a->to != b->to ? a->to - b->to : a->step - b->step;
}

static int list_endpoints(action what, endpoint *out) {
  int count = 0;
  for (int i = 0; i < recorded.step_count; i++) {
    const step *s = &recorded.steps[i];
    if (s->action != what) continue;
    messages[i].match = -1;
    if (is_sampled(played, sampled, s->peer))
      out[count++] = what == SEND ? (endpoint){rank_of(s), s->peer, i} : (endpoint){s->peer, rank_of(s), i};
  }
  qsort(out, count, sizeof *out, compare_endpoints);
  return count;
}

static void match_messages(void) {
  endpoint *sends = allocate(recorded.step_count * sizeof *sends);
  int count = list_endpoints(SEND, sends);
  endpoint *receives = sends + count;
  if (list_endpoints(RECEIVE, receives) != count) fail("the numbers of sends and receives differ");
  for (int i = 0; i < count; i++) {
    int64_t bytes = recorded.steps[sends[i].step].bytes;
    if (sends[i].from != receives[i].from || sends[i].to != receives[i].to ||
        bytes != recorded.steps[receives[i].step].bytes)
      fail("no receive fits the %" PRId64 " bytes from rank %d to rank %d", bytes, sends[i].from,
           sends[i].to);
    messages[sends[i].step].match = receives[i].step;
    messages[receives[i].step].match = sends[i].step;
  }
  free(sends);
}

static const hy_link_costs *costs_of(const step *s) {
  bool near = rank_of(s) / played->node_size == s->peer / played->node_size;
  return near ? &played->costs->node : &played->costs->network;
}

/* Holds the link at this step's end for its message, and returns when that begins. Where only one rank of a
 * node is sampled, it stands for all that share its card. */
static double hold_link(const step *s, double now, double *end) {
  int rank = rank_of(s), member = rank % played->node_size;
  const hy_link_costs *costs = costs_of(s);
  bool near = costs == &played->costs->node;
  link_state *link = near ? &ports[rank] : &cards[rank - member + member % HY_MODEL_CARDS];
  double *free_at = s->action == SEND ? &link->out : &link->in, start = fmax(now, *free_at);
  int sharers =
      near || whole_node_is_sampled(played, sampled, rank / played->node_size) ? 1 : s->card_sharers;
  *end = *free_at = start + sharers * (costs->gap + (double)s->bytes * costs->per_byte);
  return start;
}

static void start_step(int index, double now) {
  const step *s = &recorded.steps[index];
  const hy_machine_costs *costs = played->costs;
  message_state *message = &messages[index];
  list_state *list = &lists[s->list];
  if (s->action == SEND) {
    double start = hold_link(s, now, &message->end);
    push(message->end, STEP_END, s->list);
    if (message->match >= 0) push(start + costs_of(s)->latency, ARRIVAL, message->match);
    list->pending++;
  } else if (s->action == RECEIVE) {
    message->posted = true;
    if (message->match < 0) push(now + costs_of(s)->latency, ARRIVAL, index);
    if (message->arrived) push(fmax(now, message->end), STEP_END, s->list);
    list->pending++;
  } else if (s->action == START_BRANCH) {
    push(now, RESUME, s->peer);
  } else if (s->action == AWAIT_BRANCH) {
    lists[s->peer].waiter = s->list;
    list->pending += !lists[s->peer].ended;
  } else {
    double bytes = (double)s->bytes;
    list->computing = true;
    push(now + (s->action == COPY ? bytes * costs->node.per_byte
                                  : costs->combine_start + bytes * costs->combine_per_byte),
         RESUME, s->list);
  }
}

static void advance(int index, double now) {
  list_state *list = &lists[index];
  while (list->cursor >= 0 && !list->computing &&
         !(recorded.steps[list->cursor].fenced && list->pending > 0)) {
    start_step(list->cursor, now);
    list->cursor = recorded.steps[list->cursor].next;
  }
  list->ended = list->cursor < 0 && !list->computing && list->pending == 0;
  if (list->ended && list->waiter >= 0) push(now, STEP_END, list->waiter);
}

static void handle(event e) {
  if (e.what == ARRIVAL) {
    message_state *message = &messages[e.index];
    hold_link(&recorded.steps[e.index], e.time, &message->end);
    message->arrived = true;
    if (message->posted) push(message->end, STEP_END, recorded.steps[e.index].list);
    return;
  }
  if (e.what == RESUME) lists[e.index].computing = false;
  if (e.what == STEP_END) lists[e.index].pending--;
  advance(e.index, e.time);
}

double play(const machine *m, sample s) {
  played = m;
  sampled = s;
  heap = allocate(((size_t)recorded.step_count + recorded.list_count) * sizeof *heap);
  lists = allocate(recorded.list_count * sizeof *lists);
  messages = allocate(recorded.step_count * sizeof *messages);
  ports = allocate(2 * sizeof *ports * rank_count(m));
  cards = ports + rank_count(m);
  match_messages();
  for (int i = 0; i < recorded.list_count; i++) {
    lists[i] = (list_state){.cursor = recorded.lists[i].first, .waiter = -1};
    if (!recorded.lists[i].is_branch) push(0, RESUME, i);
  }
  double now = 0;
  while (event_count > 0) {
    event next = pop();
    now = next.time;
    handle(next);
  }
  for (int i = 0; i < recorded.list_count; i++)
    if (!lists[i].ended) fail("rank %d never ends", recorded.lists[i].rank);
  free(ports);
  free(messages);
  free(lists);
  free(heap);
  return now;
}
