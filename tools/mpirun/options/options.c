/* Reads the command line and its files, by the table of options. */
#include <limits.h>
#include <string.h>

#include "runtime/base/error.h"
#include "runtime/job/pmi/wire.h"
#include "tools/mpirun/options/parser.h"
#include "topo/placement.h"

int hy_parser_refuse_value(hy_parser *p, const char *wanted, const char *value) {
  return hy_fail(MPI_ERR_ARG, "%s takes %s, not \"%s\"", p->option, wanted, hy_text_shown(p->arena, value));
}

int hy_parser_read_file(hy_parser *p, const char *path, hy_words *lines) {
  int err = p->read_lines(p->arena, path, lines);
  for (int i = 0; i < lines->count; i++) p->bytes_read += strlen(lines->items[i]) + 1;
  if (err != MPI_SUCCESS || p->bytes_read <= HY_MAX_BYTES_READ) return err;
  return hy_fail(MPI_ERR_ARG, "the files that the options name hold more than %d MiB in all",
                 HY_MAX_BYTES_READ >> 20);
}

static const hy_option_row *find_row(const char *name, size_t length) {
  for (size_t i = 0; i < (size_t)hy_option_count; i++)
    for (const char *word = hy_option_rows[i].names + 1; *word != '\0'; word = strchr(word, ' ') + 1)
      if (strcspn(word, " ") == length && memcmp(word, name, length) == 0) return &hy_option_rows[i];
  return NULL;
}

/* A job has one placement, so a later program must not silently replace an earlier one's. */
static int check_unopposed(hy_parser *p, const hy_option_row *row, const char *value) {
  if (row->act != hy_option_text && row->act != hy_option_count_of && row->act != hy_option_per_host)
    return MPI_SUCCESS;
  struct hy_choice *earlier = &p->choices[row - hy_option_rows];
  if (earlier->value != NULL && earlier->section < p->options->section_count &&
      strcmp(earlier->value, value) != 0)
    return hy_fail(MPI_ERR_ARG, "%s is for the whole job, and an earlier program has given it \"%s\"",
                   p->option, hy_text_shown(p->arena, earlier->value));
  *earlier = (struct hy_choice){value, p->options->section_count};
  return MPI_SUCCESS;
}

static const char *spell_out(hy_arena *arena, const char *meaning, const char *value) {
  const char *sign = strchr(meaning, '%');
  return sign != NULL ? hy_arena_format(arena, "%.*s%s%s", (int)(sign - meaning), meaning, value, sign + 1)
                      : meaning;
}

/* Reads the option at *next, and steps over it and its values. */
static int parse_option(hy_parser *p, const hy_words *words, int *next) {
  const char *word = words->items[(*next)++], *name = word + 1 + (word[1] == '-'),
             *sign = strchrnul(name, '=');
  const hy_option_row *row = find_row(name, sign - name);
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
  if (given > row->value_count && row->act != hy_option_refused)
    return hy_parser_refuse_value(p, "no value", sign + 1);
  hy_option_action *act = row->act;
  for (; given < row->value_count; given++) {
    if (given == 1 && act == hy_option_pair && strchr(values[0], '=') != NULL) {
      act = hy_option_variable;
      break;
    }
    if (*next == words->count) return hy_fail(MPI_ERR_ARG, "%s lacks its value", p->option);
    values[given] = words->items[(*next)++];
  }
  if (row->meaning != NULL) values[0] = spell_out(p->arena, row->meaning, values[0]);
  bool own = row->scope == HY_FOR_SECTION || (row->scope == HY_LEADING && p->options->section_count > 0);
  p->section_begun |= own;
  void *field = own ? (char *)&p->section + row->in_section : (char *)p->options + row->in_job;
  int err = own ? MPI_SUCCESS : check_unopposed(p, row, values[0]);
  return err == MPI_SUCCESS && act != NULL ? act(p, values, field) : err;
}

static int no_program(void) { return hy_fail(MPI_ERR_ARG, "no program was given; see mpirun --help"); }

static int end_section(hy_parser *p) {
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
static int parse_words(hy_parser *p, const hy_words *words) {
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

int hy_option_config_file(hy_parser *p, const char *const *values, void *field) {
  (void)field;
  if (p->in_file) return hy_fail(MPI_ERR_ARG, "%s cannot be used inside such a file", p->option);
  hy_words lines = {0};
  int err = hy_parser_read_file(p, values[0], &lines);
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

/* A line holds options, such as -x and --mca, or sets one parameter with "name = value". */
static int read_tune_line(hy_parser *p, const char *line) {
  hy_words words = {0};
  line += strspn(line, " \t");
  const char *sign = strchr(line, '=');
  if (*line != '-' && *line != '#' && sign != NULL)
    line = hy_arena_format(p->arena, "--mca %.*s '%s'", (int)(sign - line), line,
                           sign + 1 + strspn(sign + 1, " \t"));
  if (!hy_words_split(p->arena, line, &words)) return hy_fail(MPI_ERR_ARG, "a quote is not closed");
  int err = MPI_SUCCESS;
  for (int next = 0; next < words.count && err == MPI_SUCCESS;)
    err = words.items[next][0] == '-'
              ? parse_option(p, &words, &next)
              : hy_fail(MPI_ERR_ARG, "a line has -x or --mca options, or NAME = VALUE");
  return err;
}

int hy_option_tune_file(hy_parser *p, const char *const *values, void *field) {
  (void)field;
  if (p->in_file) return hy_fail(MPI_ERR_ARG, "%s cannot be used inside such a file", p->option);
  hy_words paths = hy_text_split(p->arena, values[0], ",");
  int err = MPI_SUCCESS;
  p->in_file = true;
  for (int i = 0; i < paths.count && err == MPI_SUCCESS; i++) {
    hy_words lines = {0};
    err = hy_parser_read_file(p, paths.items[i], &lines);
    for (int line = 0; line < lines.count && err == MPI_SUCCESS; line++)
      if ((err = read_tune_line(p, lines.items[line])) != MPI_SUCCESS)
        err = hy_fail(err, "%s, line %d: %s", hy_text_shown(p->arena, paths.items[i]), line + 1,
                      hy_text_cause(p->arena, err));
  }
  p->in_file = false;
  return err;
}

/* Joins the options that stand for modifiers to --map-by, and reads the file that it may name. */
static int finish_mapping(hy_parser *p) {
  hy_options *options = p->options;
  if (*p->modifiers != '\0')
    options->map_by =
        hy_arena_format(p->arena, "%s%s", options->map_by != NULL ? options->map_by : "", p->modifiers);
  hy_placement_rule rule;
  int err = hy_placement_parse(options->map_by, NULL, NULL, &rule);
  if (err != MPI_SUCCESS) return err;
  if (rule.file == NULL)
    return !rule.from_rank_file || options->rank_file.count > 0
               ? MPI_SUCCESS
               : hy_fail(MPI_ERR_ARG, "--map-by rankfile lacks its :file=FILE");
  const char *path = hy_arena_copy(p->arena, rule.file, strcspn(rule.file, ":"));
  if (rule.from_rank_file) return hy_option_rank_file(p, &path, &options->rank_file);
  options->hosts = (hy_hosts){0};
  return hy_option_hostfile(p, &path, &options->hosts);
}

int hy_options_parse(hy_arena *arena, const hy_words *arguments, hy_line_reader *read_lines,
                     hy_options *out) {
  *out = (hy_options){0};
  hy_parser p = {.arena = arena,
                 .read_lines = read_lines,
                 .options = out,
                 .modifiers = "",
                 .choices = hy_arena_allocate(arena, hy_option_count * sizeof(struct hy_choice))};
  int err = parse_words(&p, arguments);
  if (err != MPI_SUCCESS || out->help || out->version) return err;
  return p.section_begun || out->section_count == 0 ? no_program() : finish_mapping(&p);
}
