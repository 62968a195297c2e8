/* A plan as bytes. One walk over its fields serves both directions. */
#include "runtime/job/pmi/wire.h"
#include "tools/mpirun/plan/plan.h"

typedef struct walk {
  hy_arena *arena; /* NULL when encoding */
  hy_bytes *bytes;
  bool damaged;
} walk;

static void number(walk *w, int *value, int64_t most) {
  if (w->arena == NULL)
    hy_bytes_put_number(w->bytes, *value);
  else
    *value = (int)hy_bytes_take_number(w->bytes, 0, most, &w->damaged);
}

static void text(walk *w, const char **value) {
  if (w->arena == NULL)
    hy_bytes_put_text(w->bytes, *value);
  else
    *value = hy_bytes_take_text(w->bytes, &w->damaged);
}

/* Walks the length of an array and returns the array. Each item takes at least 8 bytes, which bounds the
 * length. */
static void *array(walk *w, void *items, int *count, size_t item_bytes) {
  number(w, count, hy_min((int64_t)hy_bytes_size(w->bytes) / 8, HY_MAX_RANKS));
  return w->arena == NULL ? items : hy_arena_allocate(w->arena, (*count + 1) * item_bytes);
}

static void words(walk *w, hy_words *list) {
  list->items = array(w, list->items, &list->count, sizeof *list->items);
  for (int i = 0; i < list->count; i++) text(w, &list->items[i]);
}

static void walk_plan(walk *w, hy_plan *plan) {
  const char **texts[] = {&plan->name,    &plan->directory, &plan->executable, &plan->map_by,
                          &plan->bind_to, &plan->rank_by,   &plan->svg,        &plan->interface,
                          &plan->readers, &plan->debugged};
  int *numbers[] = {&plan->universe_size, &plan->bindings_stream, &plan->host_timeout_s, &plan->grace_s};
  for (size_t i = 0; i < HY_LENGTH(texts); i++) text(w, texts[i]);
  for (size_t i = 0; i < HY_LENGTH(numbers); i++) number(w, numbers[i], INT32_MAX);
  words(w, &plan->hosts);
  words(w, &plan->environment);
  words(w, &plan->variables);
  words(w, &plan->remote_shell);
  words(w, &plan->step_resources);
  words(w, &plan->slots);
  words(w, &plan->tools);
  plan->host_of = array(w, plan->host_of, &plan->size, sizeof *plan->host_of);
  for (int rank = 0; rank < plan->size; rank++) number(w, &plan->host_of[rank], plan->hosts.count - 1);
  plan->programs = array(w, plan->programs, &plan->program_count, sizeof *plan->programs);
  for (int i = 0; i < plan->program_count && !w->damaged; i++) {
    hy_program *program = &plan->programs[i];
    number(w, &program->end_rank, plan->size);
    number(w, &program->bare, 1);
    text(w, &program->directory);
    text(w, &program->path);
    words(w, &program->arguments);
    words(w, &program->variables);
  }
}

void hy_plan_encode(const hy_plan *plan, hy_bytes *out) {
  hy_plan copy = *plan;
  walk_plan(&(walk){NULL, out, false}, &copy);
}

bool hy_plan_decode(hy_arena *arena, hy_bytes *in, hy_plan *out) {
  walk w = {arena, in, false};
  *out = (hy_plan){0};
  walk_plan(&w, out);
  return !w.damaged;
}
