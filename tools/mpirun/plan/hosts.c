#include "tools/mpirun/plan/hosts.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "runtime/base/error.h"
#include "runtime/job/pmi/wire.h"

/* A name goes on the remote shell's command line, so it must not look like an option or mean anything to a
 * shell. */
static bool is_plain(const char *text, size_t length) {
  for (size_t i = 0; i < length; i++)
    if (!isalnum((unsigned char)text[i]) && text[i] != '_' && (i == 0 || strchr(".-", text[i]) == NULL))
      return false;
  return length > 0;
}

/* Perhaps with a zone, as in fe80::1%eth0. */
static bool is_ipv6(const char *text) {
  char bare[INET6_ADDRSTRLEN + 1];
  struct in6_addr address;
  const char *zone = strchrnul(text, '%');
  snprintf(bare, sizeof bare, "%.*s", (int)(zone - text), text);
  return inet_pton(AF_INET6, bare, &address) == 1 && (*zone == '\0' || is_plain(zone + 1, strlen(zone + 1)));
}

int hy_hosts_add(hy_arena *arena, hy_hosts *hosts, const char *name, int slots) {
  const char *at = strchr(name, '@'), *host = at != NULL ? at + 1 : name;
  if (strlen(name) > HY_MAX_HOST_NAME || (at != NULL && !is_plain(name, at - name)) ||
      !(is_plain(host, strlen(host)) || is_ipv6(host)))
    return hy_fail(MPI_ERR_ARG, "\"%s\" is not a host name", hy_text_shown(arena, name));
  if (hosts->count == HY_MAX_HOST_ENTRIES)
    return hy_fail(MPI_ERR_ARG, "more than %d hosts are listed", HY_MAX_HOST_ENTRIES);
  hosts->items = hy_arena_grow(arena, hosts->items, hosts->count, sizeof *hosts->items);
  hosts->items[hosts->count++] = (hy_host){.name = name, .slots = slots};
  return MPI_SUCCESS;
}

static int parse_slots(hy_arena *arena, const char *text, int *slots) {
  if (hy_wire_number(text, 0, HY_MAX_RANKS, slots)) return MPI_SUCCESS;
  return hy_fail(MPI_ERR_ARG, "\"%s\" is not a number of slots", hy_text_shown(arena, text));
}

/* "name", "name:N", "::1" or "[::1]:N", each perhaps after "user@". */
static int parse_entry(hy_arena *arena, char *entry, hy_host *out) {
  char *at = strchr(entry, '@'), *host = at != NULL ? at + 1 : entry;
  char *bracket = host[0] == '[' ? strchr(host, ']') : NULL;
  char *colon = is_ipv6(host) ? NULL : strchr(bracket != NULL ? bracket : host, ':');
  if (colon != NULL) *colon = '\0';
  if (bracket != NULL && bracket[1] == '\0') {
    memmove(host, host + 1, bracket - host);
    bracket[-1] = '\0';
  }
  *out = (hy_host){.name = entry, .slots = 1, .counted = colon != NULL};
  return colon != NULL ? parse_slots(arena, colon + 1, &out->slots) : MPI_SUCCESS;
}

static int add_entry(hy_arena *arena, hy_hosts *hosts, hy_host host) {
  int err = hy_hosts_add(arena, hosts, host.name, host.slots);
  if (err == MPI_SUCCESS) hosts->items[hosts->count - 1] = host;
  return err;
}

int hy_hosts_parse_list(hy_arena *arena, const char *text, hy_hosts *hosts) {
  static const char separators[] = ", \t\r\n";
  int before = hosts->count, err = MPI_SUCCESS;
  char *rest = NULL;
  for (char *entry = strtok_r(hy_arena_copy(arena, text, strlen(text)), separators, &rest);
       entry != NULL && err == MPI_SUCCESS; entry = strtok_r(NULL, separators, &rest)) {
    hy_host host;
    err = parse_entry(arena, entry, &host);
    if (err == MPI_SUCCESS) err = add_entry(arena, hosts, host);
  }
  return err != MPI_SUCCESS || hosts->count > before ? err : hy_fail(MPI_ERR_ARG, "the host list is empty");
}

static int parse_field(hy_arena *arena, const char *key, const char *value, hy_host *host) {
  if (hy_text_among(key, "slots cpu count")) {
    host->counted = true;
    return parse_slots(arena, value, &host->slots);
  }
  if (hy_text_among(key, "max_slots max-slots maxslots")) {
    int err = parse_slots(arena, value, &host->most);
    if (!host->counted || host->most == 0) host->slots = host->most;
    return err;
  }
  if (hy_text_among(key, "user username"))
    host->name = hy_arena_format(arena, "%s@%s", value, host->name);
  else if (!hy_text_among(key, "ifhn")) /* the name that MPICH's launcher is called back at */
    return hy_fail(MPI_ERR_ARG, "unexpected \"%s\"; a line is HOST, HOST:N or HOST slots=N max_slots=M",
                   hy_text_shown(arena, key));
  return MPI_SUCCESS;
}

static int parse_line(hy_arena *arena, const char *line, hy_hosts *hosts) {
  static const char blanks[] = " \t\f\v", separators[] = " \t\f\v=";
  line += strspn(line, blanks);
  if (*line == '\0' || *line == '#') return MPI_SUCCESS;
  char *rest = NULL, *entry = strtok_r(hy_arena_copy(arena, line, strcspn(line, "#")), blanks, &rest);
  hy_host host;
  int err = parse_entry(arena, entry, &host);
  for (char *key = NULL; err == MPI_SUCCESS && (key = strtok_r(NULL, separators, &rest)) != NULL;) {
    const char *value = strtok_r(NULL, separators, &rest);
    err = parse_field(arena, key, value != NULL ? value : "", &host);
  }
  if (err == MPI_SUCCESS && host.most > 0 && host.slots > host.most)
    return hy_fail(MPI_ERR_ARG, "%d slots are more than max_slots=%d", host.slots, host.most);
  return err != MPI_SUCCESS ? err : add_entry(arena, hosts, host);
}

int hy_hosts_parse_file(hy_arena *arena, const char *name, const hy_words *lines, hy_hosts *hosts) {
  int before = hosts->count;
  for (int i = 0; i < lines->count; i++) {
    int err = parse_line(arena, lines->items[i], hosts);
    if (err != MPI_SUCCESS) return hy_fail(err, "%s, line %d: %s", name, i + 1, hy_text_cause(arena, err));
  }
  return hosts->count > before ? MPI_SUCCESS : hy_fail(MPI_ERR_ARG, "%s names no host", name);
}

/* Adds every name that `pattern` spells, after the `length` characters already in `name`. */
static bool expand(hy_arena *arena, const char *pattern, char *name, int length, hy_hosts *hosts) {
  int literal = (int)strcspn(pattern, "[,");
  if (length + literal > HY_MAX_HOST_NAME) return false;
  memcpy(name + length, pattern, literal);
  length += literal;
  const char *cursor = pattern + literal;
  if (*cursor != '[') return hy_hosts_add(arena, hosts, hy_arena_copy(arena, name, length), 1) == MPI_SUCCESS;
  const char *close = strchr(cursor, ']');
  do {
    const char *digits = ++cursor;
    int first = hy_wire_digits(&cursor, INT32_MAX - 1), last = first, width = (int)(cursor - digits);
    if (*cursor == '-') {
      cursor++;
      last = hy_wire_digits(&cursor, INT32_MAX - 1);
    }
    if (close == NULL || first < 0 || last < first || width > 10) return false;
    for (int i = first; i <= last; i++)
      if (!expand(arena, close + 1, name, length + sprintf(name + length, "%0*d", width, i), hosts))
        return false;
  } while (*cursor == ',');
  return cursor == close;
}

static bool apply_task_counts(const char *tasks, hy_hosts *hosts, int host) {
  do {
    int slots = hy_wire_digits(&tasks, HY_MAX_RANKS), repeats = 1;
    if (hy_text_starts(tasks, "(x")) {
      tasks += 2;
      repeats = hy_wire_digits(&tasks, HY_MAX_HOST_ENTRIES);
      if (*tasks++ != ')') return false;
    }
    if (slots < 0 || repeats < 1) return false;
    for (; repeats > 0 && host < hosts->count; repeats--) hosts->items[host++].slots = slots;
  } while (*tasks++ == ',');
  return tasks[-1] == '\0';
}

bool hy_hosts_expand(hy_arena *arena, const char *text, hy_hosts *hosts) {
  char name[HY_MAX_HOST_NAME + 16];
  for (const char *pattern = text; pattern == text || pattern[-1] != '\0'; pattern++) {
    if (!expand(arena, pattern, name, 0, hosts)) return false;
    while (*(pattern += strcspn(pattern, "[,")) == '[') pattern = strchr(pattern, ']');
  }
  return true;
}

int hy_hosts_parse_slurm(hy_arena *arena, const char *nodes, const char *tasks, hy_hosts *hosts) {
  int before = hosts->count;
  if (!hy_hosts_expand(arena, nodes, hosts))
    return hy_fail(MPI_ERR_ARG, "cannot read SLURM_JOB_NODELIST, \"%s\"", hy_text_shown(arena, nodes));
  if (tasks != NULL && !apply_task_counts(tasks, hosts, before))
    return hy_fail(MPI_ERR_ARG, "cannot read SLURM_TASKS_PER_NODE, \"%s\"", hy_text_shown(arena, tasks));
  return MPI_SUCCESS;
}
