/* Reads the values of --map-by, --bind-to and --rank-by. */
#include <stdlib.h>
#include <string.h>

#include "runtime/base/error.h"
#include "topo/placement.h"
#include "topo/resource.h"

enum { LONGEST_WORD = 64, LARGEST_NUMBER = 1 << 20 };

typedef struct reader {
  const char *option, *value, *rest;
  char word[LONGEST_WORD];
  const char *argument; /* what follows the word's equals sign, or NULL */
} reader;

static bool starts(const char *text, const char *prefix) {
  return strncasecmp(text, prefix, strlen(prefix)) == 0;
}

/* Words end at a colon or comma, but not at the colon of a URI or the commas of a list or a file's name. */
static bool next_word(reader *in) {
  size_t length = strcspn(in->rest, starts(in->rest, "pe-list=") || starts(in->rest, "file=") ? ":" : ":,");
  const char *sign = memchr(in->rest, '=', length);
  in->argument = sign != NULL ? sign + 1 : NULL;
  if (strncmp(in->rest + length, "://", 3) == 0) length += 3 + strcspn(in->rest + length + 3, ":,");
  snprintf(in->word, sizeof in->word, "%.*s", (int)length, in->rest);
  bool found = *in->rest != '\0';
  in->rest += length + (in->rest[length] != '\0');
  return found;
}

static bool word_is(const reader *in, const char *text) { return strcasecmp(in->word, text) == 0; }

static int read_count(const reader *in, const char *text, int *out) {
  char *rest = NULL;
  long value = strtol(text, &rest, 10);
  if (rest == text || *rest != '\0' || value < 1 || value > LARGEST_NUMBER)
    return hy_fail(MPI_ERR_ARG, "%s %.64s: \"%s\" is not a count from 1 to %d", in->option, in->value, text,
                   LARGEST_NUMBER);
  *out = (int)value;
  return MPI_SUCCESS;
}

static int read_type(const reader *in, const hy_resource **out) {
  *out = hy_resource_find(in->word);
  if (*out != NULL) return MPI_SUCCESS;
  char names[256] = "";
  for (int i = 0, used = 0; i < HY_RESOURCES; i++)
    used += snprintf(names + used, sizeof names - used, "%.*s, ", HY_RESOURCE_NAME(&hy_resources[i]));
  return hy_fail(MPI_ERR_ARG, "%s: \"%s\" is unknown; the choices are %snone", in->option, in->word, names);
}

static bool is_wide(const hy_resource *type) {
  return type != NULL && type != hy_resource_find("core") && type != hy_resource_find("pu");
}

static bool read_flag(const reader *in, hy_placement_rule *rule) {
  /* Open MPI's permissions for what we always allow, and its words for our defaults. */
  static const char *const idle[] = {"oversubscribe", "overload-allowed", "overload", "if-supported",
                                     "corecpus",      "inherit",          "noinherit"};
  const struct {
    const char *word;
    bool *flag;
  } flags[] = {{"span", &rule->spanning},
               {"hwtcpus", &rule->hwthreads},
               {"ordered", &rule->ordered},
               {"nooversubscribe", &rule->within_slots},
               {"no-overload", &rule->within_slots},
               {"nolocal", &rule->avoids_own_host}};
  for (size_t i = 0; i < HY_LENGTH(flags); i++)
    if (word_is(in, flags[i].word)) return *flags[i].flag = true;
  for (size_t i = 0; i < HY_LENGTH(idle); i++)
    if (word_is(in, idle[i])) return true;
  return false;
}

/* A bare number, as in MPICH's socket:2, goes to *count. */
static int read_modifier(const reader *in, hy_placement_rule *rule, int *count) {
  if (starts(in->word, "pe=")) return read_count(in, strchr(in->word, '=') + 1, &rule->cores_per_rank);
  if (starts(in->word, "gpus=")) return read_count(in, strchr(in->word, '=') + 1, &rule->gpus_per_rank);
  if (strspn(in->word, "0123456789") > 0) return read_count(in, in->word, count);
  if (starts(in->word, "pe-list="))
    rule->core_list = in->argument;
  else if (starts(in->word, "file=") && (rule->from_rank_file || rule->sequential))
    rule->file = in->argument;
  else if (!read_flag(in, rule))
    return hy_fail(MPI_ERR_ARG, "%s %.64s: \"%s\" is unknown; :PE=n gives each rank n cores", in->option,
                   in->value, in->word);
  return MPI_SUCCESS;
}

static int read_modifiers(reader *in, hy_placement_rule *rule, int *count) {
  int err = MPI_SUCCESS;
  while (err == MPI_SUCCESS && next_word(in)) err = read_modifier(in, rule, count);
  return err;
}

static int read_map_by(reader in, hy_placement_rule *rule) {
  int err = MPI_SUCCESS;
  next_word(&in);
  rule->sequential = word_is(&in, "seq") || word_is(&in, "sequential");
  rule->from_rank_file = word_is(&in, "rankfile");
  if (word_is(&in, "ppr")) {
    next_word(&in);
    err = read_count(&in, in.word, &rule->ranks_per_instance);
    next_word(&in);
    if (err == MPI_SUCCESS) err = read_type(&in, &rule->map_by);
  } else if (in.argument != NULL) {
    err = read_modifier(&in, rule, &rule->cores_per_rank);
  } else if (!word_is(&in, "slot") && !word_is(&in, "none") && !word_is(&in, "") && !rule->sequential &&
             !rule->from_rank_file) {
    err = read_type(&in, &rule->map_by);
    rule->round_robin_hosts = rule->map_by == &hy_resources[HY_RESOURCE_HOST];
  }
  if (err != MPI_SUCCESS) return err;
  return read_modifiers(&in, rule, is_wide(rule->map_by) ? &rule->instances_per_rank : &rule->cores_per_rank);
}

static int read_bind_to(reader in, hy_placement_rule *rule) {
  next_word(&in);
  if (word_is(&in, "rr") || (word_is(&in, "user") && *in.rest != '\0')) {
    rule->cpu_lists = in.rest;
    return MPI_SUCCESS;
  }
  rule->unbound = word_is(&in, "none");
  bool typed = !rule->unbound && !word_is(&in, "cpu-list") && !word_is(&in, "slot");
  int err = typed ? read_type(&in, &rule->bind_to) : MPI_SUCCESS;
  if (err != MPI_SUCCESS) return err;
  return read_modifiers(&in, rule,
                        is_wide(rule->bind_to) ? &rule->instances_per_rank : &rule->cores_per_rank);
}

static int read_rank_by(reader in, hy_placement_rule *rule) {
  next_word(&in);
  bool spanning = word_is(&in, "span") || strcasecmp(in.rest, "span") == 0;
  if (*in.rest != '\0' && !spanning && strcasecmp(in.rest, "fill") != 0)
    return hy_fail(MPI_ERR_ARG, "%s %.64s: only :span or :fill may follow the type", in.option, in.value);
  rule->order = word_is(&in, "slot") ? HY_RANK_BY_SLOT : HY_RANK_BY_CPU;
  if (word_is(&in, "slot") || word_is(&in, "fill") || strcasecmp(in.rest, "fill") == 0) return MPI_SUCCESS;
  rule->rank_by = rule->map_by;
  int err = word_is(&in, "span") ? MPI_SUCCESS : read_type(&in, &rule->rank_by);
  if (rule->rank_by == &hy_resources[HY_RESOURCE_HOST])
    rule->order = HY_RANK_BY_HOST;
  else if (is_wide(rule->rank_by))
    rule->order = spanning ? HY_RANK_SPANNING : HY_RANK_BY_TYPE;
  return err;
}

int hy_placement_parse(const char *map_by, const char *bind_to, const char *rank_by, hy_placement_rule *out) {
  hy_placement_rule rule = {0};
  int err = MPI_SUCCESS;
  if (map_by != NULL) err = read_map_by((reader){"--map-by", map_by, map_by, "", NULL}, &rule);
  if (bind_to != NULL && err == MPI_SUCCESS)
    err = read_bind_to((reader){"--bind-to", bind_to, bind_to, "", NULL}, &rule);
  if (rank_by != NULL && err == MPI_SUCCESS)
    err = read_rank_by((reader){"--rank-by", rank_by, rank_by, "", NULL}, &rule);
  if (err == MPI_SUCCESS) *out = rule;
  return err;
}
