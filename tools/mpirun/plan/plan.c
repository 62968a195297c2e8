#include "tools/mpirun/plan/plan.h"

#include <limits.h>
#include <string.h>

#include "runtime/base/error.h"
#include "runtime/job/pmi/wire.h"
#include "runtime/job/store.h"

/* Deals ranks to hosts: it fills each host's slots in turn, or gives one to each by node, and then starts
 * over. */
typedef struct dealer {
  hy_hosts hosts; /* each name once, with at least one slot */
  struct {
    int dealt, next; /* in this round; the hosts that have room form a ring */
  } * turns;
  int slots, round_dealt, before; /* the host whose `next` takes the next rank */
  bool by_node;
} dealer;

typedef struct planner {
  hy_arena *arena;
  const hy_options *options;
  const hy_site *site;
  hy_plan *plan;
  int per_host; /* or 0 */
  hy_placement_rule rule;
  hy_store host_numbers;
} planner;

static int find_number(const hy_store *store, const char *name) {
  int number = -1;
  hy_wire_number(hy_store_get(store, name), 0, INT_MAX, &number);
  return number;
}

static const char *canonical_name(const hy_site *site, const char *name) {
  for (int i = 0; i < site->names.count; i++)
    if (strcasecmp(name, site->names.items[i]) == 0) return site->names.items[0];
  return name;
}

static int make_dealer(planner *p, const hy_hosts *listed, dealer *out) {
  *out = (dealer){.by_node = p->rule.round_robin_hosts};
  out->hosts.items = hy_arena_allocate(p->arena, listed->count * sizeof(hy_host));
  out->turns = hy_arena_allocate(p->arena, listed->count * sizeof *out->turns);
  hy_store seen = {0};
  int64_t total = 0;
  for (const hy_host *host = listed->items; host < listed->items + listed->count; host++) {
    const char *name = canonical_name(p->site, host->name);
    int index = find_number(&seen, name), slots = p->per_host > 0 ? p->per_host : host->slots;
    if (host->slots == 0 || (index >= 0 && p->per_host > 0)) continue;
    if ((total += slots) > HY_MAX_RANKS) break;
    if (index < 0) {
      index = out->hosts.count++;
      hy_store_set(&seen, name, hy_arena_format(p->arena, "%d", index));
      out->hosts.items[index].name = name;
    }
    out->hosts.items[index].slots += slots;
  }
  hy_store_clear(&seen);
  out->slots = (int)total;
  if (total > HY_MAX_RANKS) return hy_fail(MPI_ERR_ARG, "the hosts have more than %d slots", HY_MAX_RANKS);
  return out->hosts.count > 0 ? MPI_SUCCESS : hy_fail(MPI_ERR_ARG, "none of the hosts has a slot");
}

static const char *deal(dealer *d) {
  d->round_dealt = d->round_dealt % d->slots + 1;
  for (int host = 0; d->round_dealt == 1 && host < d->hosts.count; d->before = host++) {
    d->turns[host].dealt = 0;
    d->turns[host].next = (host + 1) % d->hosts.count;
  }
  int host = d->turns[d->before].next;
  if (++d->turns[host].dealt == d->hosts.items[host].slots)
    d->turns[d->before].next = d->turns[host].next;
  else if (d->by_node)
    d->before = host;
  return d->hosts.items[host].name;
}

static int number_host(planner *p, const char *name) {
  int number = find_number(&p->host_numbers, name);
  if (number >= 0) return number;
  hy_store_set(&p->host_numbers, name, hy_arena_format(p->arena, "%d", p->plan->hosts.count));
  hy_words_add(p->arena, &p->plan->hosts, name);
  return p->plan->hosts.count - 1;
}

/* Each host places its own ranks. Under ppr:N all hosts take as many as this one would. */
static int read_mapping(planner *p) {
  p->per_host = p->options->per_host;
  int err = hy_placement_parse(p->options->map_by, p->options->bind_to, &p->rule);
  if (err != MPI_SUCCESS || p->per_host > 0 || p->rule.ranks_per_instance == 0) return err;
  return p->site->count_slots(&p->rule, &p->per_host);
}

/* The hosts of the programs that name none. */
static int make_common_dealer(planner *p, dealer *out) {
  const hy_hosts *listed = &p->options->hosts;
  if (p->options->sections[0].hosts.count > 0 && listed->count == 0) listed = &p->options->sections[0].hosts;
  if (listed->count == 0) listed = &p->site->allocation;
  hy_host here = {p->site->names.items[0], 1};
  int err = listed->count > 0 ? MPI_SUCCESS : p->site->count_slots(&p->rule, &here.slots);
  if (err == MPI_SUCCESS) err = make_dealer(p, listed->count > 0 ? listed : &(hy_hosts){&here, 1}, out);
  for (int i = 0; err == MPI_SUCCESS && i < p->site->first_slot % out->slots; i++) deal(out);
  return err;
}

/* -soft lists the acceptable counts as a, a:b or a:b:c (MPI-5.0 11.8.4). Takes the largest within *count. */
static int soften(hy_arena *arena, const char *soft, int *count) {
  int64_t best = 0;
  const char *cursor = soft;
  do {
    int64_t triplet[3] = {0, 0, 1};
    int given = 0;
    do {
      cursor += strspn(cursor, " ");
      int sign = *cursor == '-' ? -1 : 1;
      cursor += sign < 0;
      int value = hy_wire_digits(&cursor, INT_MAX);
      if (value < 0 || given == 3 || (given == 2 && value == 0))
        return hy_fail(MPI_ERR_ARG, "-soft takes a list such as 2:10:2,7, not \"%s\"",
                       hy_text_shown(arena, soft));
      triplet[given++] = sign * value;
    } while (*cursor++ == ':');
    int64_t first = triplet[0], last = given > 1 ? triplet[1] : first, step = triplet[2];
    int64_t low = step > 0 ? first : last, high = hy_min(step > 0 ? last : first, *count);
    step = step > 0 ? step : -step;
    high -= ((high - first) % step + step) % step;
    if (high >= low) best = hy_max(best, high);
  } while (cursor[-1] == ',');
  if (cursor[-1] != '\0' || best == 0)
    return hy_fail(MPI_ERR_ARG, "-soft \"%s\" allows no count from 1 to %d", hy_text_shown(arena, soft),
                   *count);
  *count = (int)best;
  return MPI_SUCCESS;
}

static void add_variables(planner *p, const hy_words *variables, hy_words *out) {
  for (int i = 0; i < variables->count; i++) {
    const char *variable = variables->items[i], *found = variable;
    size_t length = strlen(variable);
    for (int j = 0; j < p->site->environment.count && strchr(variable, '=') == NULL; j++) {
      const char *own = p->site->environment.items[j];
      if (strncmp(own, variable, length) == 0 && own[length] == '=') found = own;
    }
    hy_words_add(p->arena, out, found);
  }
}

static void describe_program(planner *p, const hy_section *section, int asked_count, hy_program *out) {
  const hy_section *first = &p->options->sections[0];
  const char *const asked[][2] = {
      {"maxprocs", hy_arena_format(p->arena, "%d", asked_count)},
      {"soft", section->soft},
      {"host", section->host_text},
      {"arch", section->arch},
      {"wdir", section->directory},
      {"file", section->file},
      {"thread_level", section->thread_level},
      {"mpi_initial_errhandler", section->errhandler != NULL ? section->errhandler : first->errhandler},
      {"mpi_memory_alloc_kinds", section->memory_kinds != NULL ? section->memory_kinds : first->memory_kinds},
  };
  *out = (hy_program){p->plan->size, section->directory, section->path, section->arguments, {0}};
  for (size_t i = 0; i < HY_LENGTH(asked); i++)
    if (asked[i][1] != NULL)
      hy_words_add(p->arena, &out->variables,
                   hy_arena_format(p->arena, HY_ASKED_PREFIX "%s=%s", asked[i][0], asked[i][1]));
  add_variables(p, &section->environment, &out->variables);
}

static int place_program(planner *p, int index, dealer *common) {
  const hy_section *section = &p->options->sections[index];
  hy_plan *plan = p->plan;
  dealer own, *d = section->hosts.count > 0 && (index > 0 || p->options->hosts.count > 0) ? &own : common;
  int err = d == &own ? make_dealer(p, &section->hosts, d) : MPI_SUCCESS;
  if (err != MPI_SUCCESS) return err;
  int asked = section->count > 0 ? section->count : (int)hy_max(d->slots - d->round_dealt, 1), count = asked;
  if (section->soft != NULL && (err = soften(p->arena, section->soft, &count)) != MPI_SUCCESS) return err;
  if (count > HY_MAX_RANKS - plan->size)
    return hy_fail(MPI_ERR_ARG, "a job has at most %d ranks", HY_MAX_RANKS);
  const char *last = NULL;
  for (int host = 0; count > 0; count--) {
    const char *name = deal(d);
    if (name != last) host = number_host(p, last = name);
    plan->host_of = hy_arena_grow(p->arena, plan->host_of, plan->size, sizeof *plan->host_of);
    plan->host_of[plan->size++] = host;
  }
  describe_program(p, section, asked, &plan->programs[index]);
  return MPI_SUCCESS;
}

static int choose_remote_shell(planner *p) {
  const char *shell = p->options->remote_shell;
  if (shell == NULL && p->site->allocation.count > 0) return MPI_SUCCESS;
  if (shell == NULL) shell = "ssh -x -T -o BatchMode=yes";
  if (hy_words_split(p->arena, shell, &p->plan->remote_shell) && p->plan->remote_shell.count > 0)
    return MPI_SUCCESS;
  return hy_fail(MPI_ERR_ARG, "the remote shell \"%s\" is not a command", hy_text_shown(p->arena, shell));
}

int hy_plan_make(hy_arena *arena, const hy_options *options, const hy_site *site, hy_plan *out) {
  *out = (hy_plan){.program_count = options->section_count,
                   .programs = hy_arena_allocate(arena, options->section_count * sizeof(hy_program)),
                   .directory = site->directory,
                   .executable = site->executable,
                   .environment = site->environment,
                   .map_by = options->map_by,
                   .bind_to = options->bind_to,
                   .svg = options->svg,
                   .report_bindings = options->report_bindings};
  planner p = {.arena = arena, .options = options, .site = site, .plan = out};
  number_host(&p, site->names.items[0]);
  add_variables(&p, &options->environment, &out->variables);
  dealer common = {0};
  int err = read_mapping(&p);
  if (err == MPI_SUCCESS) err = choose_remote_shell(&p);
  if (err == MPI_SUCCESS) err = make_common_dealer(&p, &common);
  for (int i = 0; i < options->section_count && err == MPI_SUCCESS; i++) err = place_program(&p, i, &common);
  out->universe_size = options->universe_size > 0 ? options->universe_size
                                                  : (int)hy_max(common.slots, site->first_slot + out->size);
  hy_store_clear(&p.host_numbers);
  return err;
}

int hy_plan_program_of(const hy_plan *plan, int rank) {
  int program = 0;
  while (rank >= plan->programs[program].end_rank) program++;
  return program;
}
