#include "tools/mpirun/plan/options.h"

#include <limits.h>
#include <string.h>

#include "runtime/base/error.h"
#include "runtime/job/pmi/wire.h"

const char hy_options_help[] =
    "usage: mpirun [options] program [arguments] [: [options] program [arguments]]...\n"
    "  -n, -np N               ranks of this program; default: one for each core or slot\n"
    "  -H, --host a,b:8        hosts, with their slots; default: Slurm's allocation, or here\n"
    "  -f, --hostfile FILE     the same from a file: HOST, HOST:N or HOST slots=N a line\n"
    "  -N, -ppn N              ranks on each host\n"
    "  --map-by WHAT[:PE=n]    deal ranks out by node, socket, numa, core, gpu... or ppr:N:WHAT\n"
    "  --bind-to WHAT          core, socket, numa, none...; default: an equal share of the cores\n"
    "  --report-bindings       print where each rank runs; --dry-run: that, and start nothing\n"
    "  --svg FILE              draw this host's placement\n"
    "  --reorder               let topology constructors with reorder=true move ranks\n"
    "  -x NAME[=value]         set a variable: for all programs, or after a colon for that one\n"
    "  -genv, -env NAME value  set a variable for all programs, or for this one\n"
    "  -wdir DIR, -path DIRS   where this program runs, and where to look for it first\n"
    "  -l, --tag-output        start each line of output with its rank\n"
    "  --output-filename DIR   write output to DIR/rank.N/stdout and stderr\n"
    "  -configfile FILE        read programs and their options from a file, one a line\n"
    "  --timeout SECONDS       then say what the ranks wait for, and end the job with status 124\n"
    "  --check, --profile      find mismatched collectives and leaked handles; time each call\n"
    "  --remote-shell COMMAND  how to reach other hosts; default: srun in Slurm, else ssh\n"
    "  -soft, -arch, -file, -usize, -initial-errhandler, -memory-alloc-kinds   as in MPI-5.0 11.5\n"
    "  -h, --help, -V, --version\n"
    "Options take one dash or two, and --option=value. The manual is docs/running.md.\n";

typedef struct choice {
  const char *value;
  int section;
} choice;

typedef struct parser {
  hy_arena *arena;
  hy_line_reader *read_lines;
  hy_options *options;
  hy_section section; /* the one being read */
  bool section_begun, in_file;
  size_t bytes_read;  /* from all files */
  const char *option; /* as the user spelled it */
  choice *choices;    /* for each row, its latest value */
} parser;

/* `field` is where the row says the result goes. */
typedef int action(parser *p, const char *const *values, void *field);
static action set_flag, set_text, set_count, set_errhandler, add_hosts, add_hostfile, add_variable, add_pair,
    add_check, add_profile, add_reorder, read_config;

/* Whom an option is for. A leading one is for the job up to the first program, and after that for one. */
typedef enum scope { OF_JOB, OF_SECTION, LEADING } scope;
#define JOB(field) OF_JOB, offsetof(hy_options, field), 0
#define SECTION(field) OF_SECTION, 0, offsetof(hy_section, field)
#define FIRST_OR_OWN(field) LEADING, offsetof(hy_options, field), offsetof(hy_section, field)
static const struct row {
  const char *names; /* each between blanks */
  int value_count;
  action *act;
  scope scope;
  size_t in_job, in_section;
} ROWS[] = {
    {" n np c ", 1, set_count, SECTION(count)},
    {" H host ", 1, add_hosts, SECTION(hosts)},
    {" hosts ", 1, add_hosts, JOB(hosts)},
    {" f machine ", 1, add_hostfile, JOB(hosts)},
    {" hostfile machinefile ", 1, add_hostfile, FIRST_OR_OWN(hosts)},
    {" N ppn npernode perhost ", 1, set_count, JOB(per_host)},
    {" map-by ", 1, set_text, JOB(map_by)},
    {" bind-to ", 1, set_text, JOB(bind_to)},
    {" report-bindings ", 0, set_flag, JOB(report_bindings)},
    {" dry-run ", 0, set_flag, JOB(dry_run)},
    {" svg ", 1, set_text, JOB(svg)},
    {" x ", 1, add_variable, FIRST_OR_OWN(environment)},
    {" genv ", 2, add_pair, JOB(environment)},
    {" env ", 2, add_pair, SECTION(environment)},
    {" wdir wd ", 1, set_text, SECTION(directory)},
    {" path ", 1, set_text, SECTION(path)},
    {" l tag-output prepend-rank ", 0, set_flag, JOB(tag_output)},
    {" output-filename ", 1, set_text, JOB(output_folder)},
    {" configfile app ", 1, read_config, JOB(sections)},
    {" check ", 0, add_check, JOB(environment)},
    {" profile ", 0, add_profile, JOB(environment)},
    {" reorder ", 0, add_reorder, JOB(environment)},
    {" timeout ", 1, set_count, JOB(timeout_s)},
    {" remote-shell launcher-exec ", 1, set_text, JOB(remote_shell)},
    {" soft ", 1, set_text, SECTION(soft)},
    {" arch ", 1, set_text, SECTION(arch)},
    {" file ", 1, set_text, SECTION(file)},
    {" thread-level ", 1, set_text, SECTION(thread_level)},
    {" usize ", 1, set_count, JOB(universe_size)},
    {" initial-errhandler ", 1, set_errhandler, SECTION(errhandler)},
    {" memory-alloc-kinds ", 1, set_text, SECTION(memory_kinds)},
    {" h help ", 0, set_flag, JOB(help)},
    {" V version ", 0, set_flag, JOB(version)},
    {" allow-run-as-root oversubscribe genvall envall q quiet ", 0, NULL, OF_JOB, 0, 0},
    {" mca gmca prtemca pmixmca ", 2, NULL, OF_JOB, 0, 0},
};

static int bad_value(parser *p, const char *wanted, const char *value) {
  return hy_fail(MPI_ERR_ARG, "%s takes %s, not \"%s\"", p->option, wanted, hy_text_shown(p->arena, value));
}

static int set_flag(parser *p, const char *const *values, void *field) {
  (void)p, (void)values;
  *(bool *)field = true;
  return MPI_SUCCESS;
}

static int set_text(parser *p, const char *const *values, void *field) {
  *(const char **)field = values[0];
  return *values[0] != '\0' ? MPI_SUCCESS : bad_value(p, "a value", "");
}

static int set_count(parser *p, const char *const *values, void *field) {
  if (hy_wire_number(values[0], 1, HY_MAX_RANKS, field)) return MPI_SUCCESS;
  return bad_value(p, hy_arena_format(p->arena, "a number from 1 to %d", HY_MAX_RANKS), values[0]);
}

static int set_errhandler(parser *p, const char *const *values, void *field) {
  static const char *const names[] = {"mpi_errors_are_fatal", "mpi_errors_abort", "mpi_errors_return"};
  for (size_t i = 0; i < HY_LENGTH(names); i++)
    if (strcasecmp(values[0], names[i]) == 0) return set_text(p, values, field);
  return bad_value(p, "mpi_errors_are_fatal, mpi_errors_abort or mpi_errors_return", values[0]);
}

static int add_hosts(parser *p, const char *const *values, void *field) {
  p->section.host_text = values[0];
  int err = hy_hosts_parse_list(p->arena, values[0], field);
  return err == MPI_SUCCESS ? err : hy_fail(err, "%s: %s", p->option, hy_text_cause(p->arena, err));
}

static int read_file(parser *p, const char *path, hy_words *lines) {
  int err = p->read_lines(p->arena, path, lines);
  for (int i = 0; i < lines->count; i++) p->bytes_read += strlen(lines->items[i]) + 1;
  if (err != MPI_SUCCESS || p->bytes_read <= HY_MAX_BYTES_READ) return err;
  return hy_fail(MPI_ERR_ARG, "the files that the options name hold more than %d MiB in all",
                 HY_MAX_BYTES_READ >> 20);
}

static int add_hostfile(parser *p, const char *const *values, void *field) {
  hy_words lines = {0};
  int err = read_file(p, values[0], &lines);
  return err != MPI_SUCCESS
             ? err
             : hy_hosts_parse_file(p->arena, hy_text_shown(p->arena, values[0]), &lines, field);
}

static int add_variable(parser *p, const char *const *values, void *field) {
  if (strcspn(values[0], "=") == 0) return bad_value(p, "the name of a variable", values[0]);
  hy_words *variables = field;
  if (variables->count == HY_MAX_VARIABLES)
    return hy_fail(MPI_ERR_ARG, "more than %d variables are set", HY_MAX_VARIABLES);
  hy_words_add(p->arena, variables, values[0]);
  return MPI_SUCCESS;
}

static int add_pair(parser *p, const char *const *values, void *field) {
  const char *variable = hy_arena_format(p->arena, "%s=%s", values[0], values[1]);
  return add_variable(p, &variable, field);
}

static int add_check(parser *p, const char *const *values, void *field) {
  (void)values;
  return add_variable(p, (const char *[]){"HALYARD_CHECK=on"}, field);
}

static int add_profile(parser *p, const char *const *values, void *field) {
  (void)values;
  return add_variable(p, (const char *[]){"HALYARD_PROFILE=on"}, field);
}

static int add_reorder(parser *p, const char *const *values, void *field) {
  (void)values;
  return add_variable(p, (const char *[]){"HALYARD_REORDER=on"}, field);
}

static const struct row *find_row(const char *name, size_t length) {
  for (size_t i = 0; i < HY_LENGTH(ROWS); i++)
    for (const char *word = ROWS[i].names + 1; *word != '\0'; word = strchr(word, ' ') + 1)
      if (strcspn(word, " ") == length && memcmp(word, name, length) == 0) return &ROWS[i];
  return NULL;
}

/* A job has one placement, so a later program must not silently replace an earlier one's. */
static int check_unopposed(parser *p, const struct row *row, const char *value) {
  if (row->act != set_text && row->act != set_count) return MPI_SUCCESS;
  choice *earlier = &p->choices[row - ROWS];
  if (earlier->value != NULL && earlier->section < p->options->section_count &&
      strcmp(earlier->value, value) != 0)
    return hy_fail(MPI_ERR_ARG, "%s is for the whole job, and an earlier program has given it \"%s\"",
                   p->option, hy_text_shown(p->arena, earlier->value));
  *earlier = (choice){value, p->options->section_count};
  return MPI_SUCCESS;
}

/* Reads the option at *next, and steps over it and its values. */
static int parse_option(parser *p, const hy_words *words, int *next) {
  const char *word = words->items[(*next)++], *name = word + 1 + (word[1] == '-'),
             *sign = strchrnul(name, '=');
  const struct row *row = find_row(name, sign - name);
  const char *values[2] = {"", ""};
  int given = 0;
  if (row == NULL && word[1] == 'n' && hy_wire_number(word + 2, 0, INT_MAX, &(int){0})) {
    row = find_row("n", 1);
    values[given++] = word + 2;
  }
  if (row == NULL)
    return hy_fail(MPI_ERR_ARG, "unknown option \"%s\"; see mpirun --help", hy_text_shown(p->arena, word));
  p->option = hy_arena_copy(p->arena, word, sign - word);
  if (*sign == '=') values[given++] = sign + 1;
  if (given > row->value_count) return bad_value(p, "no value", sign + 1);
  action *act = row->act;
  for (; given < row->value_count; given++) {
    if (given == 1 && act == add_pair && strchr(values[0], '=') != NULL) {
      act = add_variable;
      break;
    }
    if (*next == words->count) return hy_fail(MPI_ERR_ARG, "%s lacks its value", p->option);
    values[given] = words->items[(*next)++];
  }
  bool own = row->scope == OF_SECTION || (row->scope == LEADING && p->options->section_count > 0);
  p->section_begun |= own;
  void *field = own ? (char *)&p->section + row->in_section : (char *)p->options + row->in_job;
  int err = own ? MPI_SUCCESS : check_unopposed(p, row, values[0]);
  return err == MPI_SUCCESS && act != NULL ? act(p, values, field) : err;
}

static int no_program(void) { return hy_fail(MPI_ERR_ARG, "no program was given; see mpirun --help"); }

static int end_section(parser *p) {
  hy_options *options = p->options;
  if (p->section.arguments.count == 0) return no_program();
  if (options->section_count == HY_MAX_PROGRAMS)
    return hy_fail(MPI_ERR_ARG, "more than %d programs were given", HY_MAX_PROGRAMS);
  options->sections = hy_arena_grow(p->arena, options->sections, options->section_count, sizeof(hy_section));
  options->sections[options->section_count++] = p->section;
  p->section = (hy_section){0};
  p->section_begun = false;
  return MPI_SUCCESS;
}

/* Options for the whole job may stand without a program. */
static int parse_words(parser *p, const hy_words *words) {
  int err = MPI_SUCCESS;
  for (int next = 0; next < words->count && err == MPI_SUCCESS;) {
    const char *word = words->items[next];
    bool ends_options = strcmp(word, "--") == 0;
    if (word[0] == '-' && !ends_options) {
      err = parse_option(p, words, &next);
      continue;
    }
    for (next += ends_options; next < words->count && strcmp(words->items[next], ":") != 0; next++)
      hy_words_add(p->arena, &p->section.arguments, words->items[next]);
    err = end_section(p);
    if (err == MPI_SUCCESS && ++next == words->count && !p->in_file) return no_program();
  }
  return err;
}

/* A line that ends in a backslash goes on in the next (MPI-5.0 11.5). */
static const char *join_lines(hy_arena *arena, const hy_words *lines, int *next) {
  hy_bytes joined = {0};
  for (bool more = true; more && *next < lines->count;) {
    const char *line = lines->items[(*next)++];
    size_t length = strlen(line);
    while (length > 0 && strchr(" \t", line[length - 1]) != NULL) length--;
    more = length > 0 && line[length - 1] == '\\' && line[strspn(line, " \t")] != '#';
    hy_bytes_append(&joined, line, length - more);
  }
  const char *line = hy_arena_copy(arena, hy_bytes_front(&joined), hy_bytes_size(&joined));
  hy_bytes_free(&joined);
  return line;
}

static int read_config(parser *p, const char *const *values, void *field) {
  (void)field;
  if (p->in_file) return hy_fail(MPI_ERR_ARG, "%s cannot be used inside such a file", p->option);
  hy_words lines = {0};
  int err = read_file(p, values[0], &lines);
  int sections_before = p->options->section_count;
  p->in_file = true;
  for (int next = 0; next < lines.count && err == MPI_SUCCESS;) {
    int number = next + 1;
    hy_words words = {0};
    err = hy_words_split(p->arena, join_lines(p->arena, &lines, &next), &words)
              ? parse_words(p, &words)
              : hy_fail(MPI_ERR_ARG, "a quote is not closed");
    if (err == MPI_SUCCESS && words.count > 0 && p->section.count > 0) err = no_program();
    if (err != MPI_SUCCESS)
      return hy_fail(err, "%s, line %d: %s", hy_text_shown(p->arena, values[0]), number,
                     hy_text_cause(p->arena, err));
  }
  p->in_file = false;
  if (err != MPI_SUCCESS || p->options->section_count > sections_before) return err;
  return hy_fail(MPI_ERR_ARG, "%s names no program", hy_text_shown(p->arena, values[0]));
}

int hy_options_parse(hy_arena *arena, const hy_words *arguments, hy_line_reader *read_lines,
                     hy_options *out) {
  *out = (hy_options){0};
  parser p = {.arena = arena,
              .read_lines = read_lines,
              .options = out,
              .choices = hy_arena_allocate(arena, HY_LENGTH(ROWS) * sizeof(choice))};
  int err = parse_words(&p, arguments);
  if (err != MPI_SUCCESS || out->help || out->version) return err;
  return p.section_begun || out->section_count == 0 ? no_program() : MPI_SUCCESS;
}
