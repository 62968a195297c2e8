#include "tools/mpirun/plan/mapping.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/base/error.h"
#include "runtime/job/pmi/wire.h"
#include "runtime/job/store.h"
#include "tools/mpirun/plan/dealer.h"

typedef struct mapper {
  hy_arena *arena;
  const hy_options *options;
  const hy_site *site;
  hy_plan *plan;
  hy_placement_rule rule;
  int per_host;            /* or 0 */
  int map_turn, rank_turn; /* as in hy_dealer, for choosing the hosts and for numbering the ranks */
  hy_store host_numbers;
} mapper;

static const char *canonical_name(const hy_site *site, const char *name) {
  for (int i = 0; i < site->names.count; i++)
    if (strcasecmp(name, site->names.items[i]) == 0) return site->names.items[0];
  return name;
}

static int number_host(mapper *m, const char *name) {
  int count = m->plan->hosts.count, number = hy_store_number(&m->host_numbers, name, &count);
  if (count > m->plan->hosts.count) hy_words_add(m->arena, &m->plan->hosts, name);
  return number;
}

/* Each host places its own ranks, and is taken to have as many instances as this one. */
static int count_instances(const mapper *m, const hy_resource *type, int *count) {
  hy_placement_rule one_each = m->rule;
  one_each.map_by = type;
  one_each.ranks_per_instance = 1;
  return m->site->count_slots(&one_each, count);
}

static int read_rule(mapper *m) {
  hy_placement_rule *rule = &m->rule;
  int err = hy_placement_parse(m->plan->map_by, m->plan->bind_to, m->plan->rank_by, rule);
  m->per_host = m->options->per_host;
  m->map_turn = rule->round_robin_hosts;
  m->rank_turn = rule->order == HY_RANK_BY_HOST;
  if (err == MPI_SUCCESS && m->per_host == 0 && rule->ranks_per_instance > 0)
    err = m->site->count_slots(rule, &m->per_host);
  if (err == MPI_SUCCESS && rule->spanning && rule->map_by != NULL && rule->ranks_per_instance == 0)
    err = count_instances(m, rule->map_by, &m->map_turn);
  if (err == MPI_SUCCESS && rule->order == HY_RANK_SPANNING)
    err = count_instances(m, rule->rank_by, &m->rank_turn);
  return err;
}

static int make_dealer(mapper *m, const hy_hosts *listed, hy_dealer *out) {
  *out = (hy_dealer){.turn = m->map_turn};
  bool in_order = m->rule.sequential || (listed->in_order && m->per_host == 0 && m->map_turn == 0);
  hy_store seen = {0};
  int err = MPI_SUCCESS;
  for (const hy_host *host = listed->items; host < listed->items + listed->count && err == MPI_SUCCESS;
       host++) {
    const char *name = canonical_name(m->site, host->name);
    if (host->slots == 0 || (m->rule.avoids_own_host && name == m->site->names.items[0])) continue;
    int index = in_order ? out->count : hy_store_number(&seen, name, &(int){out->count});
    int slots = m->rule.sequential    ? 1
                : m->per_host == 0    ? host->slots
                : index == out->count ? m->per_host
                                      : 0;
    if (slots > HY_MAX_RANKS - out->slots)
      err = hy_fail(MPI_ERR_ARG, "the hosts have more than %d slots", HY_MAX_RANKS);
    else
      hy_dealer_add(m->arena, out, index, name, slots, m->rule.within_slots ? host->slots : host->most);
  }
  hy_store_clear(&seen);
  if (err != MPI_SUCCESS || out->count > 0) return err;
  return hy_fail(MPI_ERR_ARG, "none of the hosts%s has a slot",
                 m->rule.avoids_own_host ? " but this one" : "");
}

/* A host that a program names without a count has the slots that the job's hostfile gives it. */
static int make_own_dealer(mapper *m, const hy_hosts *own, hy_dealer *out) {
  const hy_hosts *filed = &m->options->hosts;
  hy_hosts listed = {.in_order = own->in_order};
  hy_store in_file = {0}, chosen = {0};
  for (int i = 0; i < filed->count; i++) hy_store_set(&in_file, filed->items[i].name, "");
  for (int pass = 0; pass < 2; pass++) {
    const hy_hosts *from = pass == 0 ? own : filed;
    for (const hy_host *host = from->items; host < from->items + from->count; host++) {
      if (pass == 0 && !host->counted && hy_store_get(&in_file, host->name) != NULL) {
        hy_store_set(&chosen, host->name, "");
      } else if (pass == 0 || hy_store_get(&chosen, host->name) != NULL) {
        listed.items = hy_arena_grow(m->arena, listed.items, listed.count, sizeof *listed.items);
        listed.items[listed.count++] = *host;
      }
    }
  }
  hy_store_clear(&in_file);
  hy_store_clear(&chosen);
  return make_dealer(m, &listed, out);
}

/* The hosts of the programs that name none. */
static int make_common_dealer(mapper *m, hy_dealer *out) {
  const hy_hosts *listed = &m->options->hosts;
  if (listed->count == 0) listed = &m->options->sections[0].hosts;
  if (listed->count == 0) listed = &m->site->allocation;
  hy_host here = {.name = m->site->names.items[0]};
  int err = listed->count > 0 ? MPI_SUCCESS : m->site->count_slots(&m->rule, &here.slots);
  if (err == MPI_SUCCESS)
    err = make_dealer(m, listed->count > 0 ? listed : &(hy_hosts){&here, 1, false}, out);
  for (int i = 0; err == MPI_SUCCESS && i < out->count; i++)
    err = hy_hosts_add(m->arena, &m->plan->offered, out->hosts[i].name, out->hosts[i].slots);
  for (int i = 0; err == MPI_SUCCESS && i < m->site->first_slot % out->slots; i++) hy_dealer_next(out);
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

static void add_rank(mapper *m, int host) {
  hy_plan *plan = m->plan;
  plan->host_of = hy_arena_grow(m->arena, plan->host_of, plan->size, sizeof *plan->host_of);
  plan->host_of[plan->size++] = host;
}

static int deal_ranks(mapper *m, hy_dealer *dealer, int count) {
  const char *last = NULL;
  for (int dealt = 0, host = 0; dealt < count; dealt++) {
    const char *name = hy_dealer_next(dealer);
    if (name == NULL)
      return hy_fail(
          MPI_ERR_ARG, "%d ranks are asked for, and %s room for %d", count,
          m->rule.within_slots ? "without oversubscribing the hosts have" : "the hosts' max_slots leave",
          dealt);
    if (name != last) host = number_host(m, last = name);
    add_rank(m, host);
  }
  return MPI_SUCCESS;
}

/* Deals the ranks from `first` on again, so that each host keeps its count. */
static int renumber(mapper *m, int first) {
  hy_plan *plan = m->plan;
  hy_dealer dealer = {.turn = m->rank_turn};
  int *places = hy_allocate_or_abort(plan->hosts.count * sizeof *places); /* in the dealer, from 1 */
  for (int rank = first; rank < plan->size; rank++) {
    int host = plan->host_of[rank];
    if (places[host] == 0) places[host] = dealer.count + 1;
    hy_dealer_add(m->arena, &dealer, places[host] - 1, plan->hosts.items[host], 1, 0);
  }
  free(places);
  plan->size = first;
  return deal_ranks(m, &dealer, dealer.slots);
}

static int follow_rank_file(mapper *m, int count) {
  const hy_rank_entries *file = &m->options->rank_file;
  const hy_hosts *offered = &m->plan->offered;
  if (count > file->count - m->plan->size)
    return hy_fail(MPI_ERR_ARG, "the rank file has no line for rank %d", file->count);
  for (const hy_rank_entry *entry = file->items + m->plan->size; count > 0; count--, entry++) {
    int index = 0;
    if (entry->host[0] == '+' && !hy_wire_number(entry->host + 2, 0, offered->count - 1, &index))
      return hy_fail(MPI_ERR_ARG, "the rank file puts rank %d on %s, and the job has %d hosts", entry->rank,
                     entry->host, offered->count);
    add_rank(m, number_host(m, entry->host[0] == '+' ? offered->items[index].name
                                                     : canonical_name(m->site, entry->host)));
    hy_words_add(m->arena, &m->plan->slots, entry->slots);
  }
  return MPI_SUCCESS;
}

static int map_program(mapper *m, int index, hy_dealer *common, int *asked) {
  const hy_section *section = &m->options->sections[index];
  hy_dealer own,
      *dealer = section->hosts.count > 0 && (index > 0 || m->options->hosts.count > 0) ? &own : common;
  int err = dealer == &own ? make_own_dealer(m, &section->hosts, dealer) : MPI_SUCCESS;
  if (err != MPI_SUCCESS) return err;
  int first = m->plan->size, filed = m->options->rank_file.count;
  int count = *asked = section->count > 0
                           ? section->count
                           : (int)hy_max(filed > 0 ? filed - first : hy_dealer_free_slots(dealer), 1);
  if (section->soft != NULL && (err = soften(m->arena, section->soft, &count)) != MPI_SUCCESS) return err;
  if (count > HY_MAX_RANKS - first) return hy_fail(MPI_ERR_ARG, "a job has at most %d ranks", HY_MAX_RANKS);
  m->plan->programs[index].end_rank = first + count;
  if (filed > 0) return follow_rank_file(m, count);
  err = deal_ranks(m, dealer, count);
  return err == MPI_SUCCESS && m->rule.order != HY_RANK_AS_MAPPED ? renumber(m, first) : err;
}

int hy_map_to_hosts(hy_arena *arena, const hy_options *options, const hy_site *site, hy_plan *plan,
                    int *asked) {
  mapper m = {.arena = arena, .options = options, .site = site, .plan = plan};
  number_host(&m, site->names.items[0]);
  hy_dealer common = {0};
  int err = read_rule(&m);
  if (err == MPI_SUCCESS) err = make_common_dealer(&m, &common);
  for (int i = 0; i < options->section_count && err == MPI_SUCCESS; i++)
    err = map_program(&m, i, &common, &asked[i]);
  plan->universe_size = options->universe_size > 0 ? options->universe_size
                                                   : (int)hy_max(common.slots, site->first_slot + plan->size);
  hy_store_clear(&m.host_numbers);
  return err;
}
