/* Reads the values of --map-by and --bind-to. */
#include <stdlib.h>
#include <string.h>

#include "runtime/base/error.h"
#include "topo/placement.h"
#include "topo/resource.h"

enum { LONGEST_WORD = 64, LARGEST_NUMBER = 1 << 20 };

typedef struct reader {
  const char *option, *value, *rest;
  char word[LONGEST_WORD];
} reader;

/* Words end at a colon or comma, but not at the colon of a URI. */
static bool next_word(reader *in) {
  size_t length = strcspn(in->rest, ":,");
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

static int read_modifiers(reader *in, hy_placement_rule *rule) {
  int err = MPI_SUCCESS;
  while (err == MPI_SUCCESS && next_word(in)) {
    /* Open MPI's permissions for what we always allow. */
    if (word_is(in, "oversubscribe") || word_is(in, "overload-allowed") || word_is(in, "if-supported") ||
        word_is(in, "span"))
      continue;
    bool named = strncasecmp(in->word, "pe=", 3) == 0;
    if (!named && strspn(in->word, "0123456789") == 0)
      return hy_fail(MPI_ERR_ARG, "%s %.64s: \"%s\" is unknown; :PE=n gives each rank n cores", in->option,
                     in->value, in->word);
    err = read_count(in, in->word + (named ? 3 : 0), &rule->cores_per_rank);
  }
  return err;
}

static int read_map_by(reader in, hy_placement_rule *rule) {
  int err = MPI_SUCCESS;
  next_word(&in);
  if (word_is(&in, "ppr")) {
    next_word(&in);
    err = read_count(&in, in.word, &rule->ranks_per_instance);
    next_word(&in);
    if (err == MPI_SUCCESS) err = read_type(&in, &rule->map_by);
  } else if (!word_is(&in, "slot") && !word_is(&in, "none") && !word_is(&in, "")) {
    err = read_type(&in, &rule->map_by);
    rule->round_robin_hosts = rule->map_by == &hy_resources[HY_RESOURCE_HOST];
  }
  return err == MPI_SUCCESS ? read_modifiers(&in, rule) : err;
}

static int read_bind_to(reader in, hy_placement_rule *rule) {
  next_word(&in);
  rule->unbound = word_is(&in, "none");
  int err = rule->unbound ? MPI_SUCCESS : read_type(&in, &rule->bind_to);
  return err == MPI_SUCCESS ? read_modifiers(&in, rule) : err;
}

int hy_placement_parse(const char *map_by, const char *bind_to, hy_placement_rule *out) {
  hy_placement_rule rule = {0};
  int err = MPI_SUCCESS;
  if (map_by != NULL) err = read_map_by((reader){"--map-by", map_by, map_by, ""}, &rule);
  if (bind_to != NULL && err == MPI_SUCCESS)
    err = read_bind_to((reader){"--bind-to", bind_to, bind_to, ""}, &rule);
  if (err == MPI_SUCCESS) *out = rule;
  return err;
}
