/* The actions that most options share. */
#include <string.h>

#include "runtime/base/error.h"
#include "runtime/job/pmi/wire.h"
#include "tools/mpirun/options/parser.h"

int hy_option_flag(hy_parser *p, const char *const *values, void *field) {
  (void)p, (void)values;
  *(bool *)field = true;
  return MPI_SUCCESS;
}

int hy_option_text(hy_parser *p, const char *const *values, void *field) {
  *(const char **)field = values[0];
  return *values[0] != '\0' ? MPI_SUCCESS : hy_parser_refuse_value(p, "a value", "");
}

int hy_option_count_of(hy_parser *p, const char *const *values, void *field) {
  if (hy_wire_number(values[0], 1, HY_MAX_RANKS, field)) return MPI_SUCCESS;
  return hy_parser_refuse_value(p, hy_arena_format(p->arena, "a number from 1 to %d", HY_MAX_RANKS),
                                values[0]);
}

int hy_option_errhandler(hy_parser *p, const char *const *values, void *field) {
  static const char *const names[] = {"mpi_errors_are_fatal", "mpi_errors_abort", "mpi_errors_return"};
  for (size_t i = 0; i < HY_LENGTH(names); i++)
    if (strcasecmp(values[0], names[i]) == 0) return hy_option_text(p, values, field);
  return hy_parser_refuse_value(p, "mpi_errors_are_fatal, mpi_errors_abort or mpi_errors_return", values[0]);
}

int hy_option_hosts(hy_parser *p, const char *const *values, void *field) {
  if (field == &p->section.hosts) p->section.host_text = values[0];
  int err = hy_hosts_parse_list(p->arena, values[0], field);
  return err == MPI_SUCCESS ? err : hy_fail(err, "%s: %s", p->option, hy_text_cause(p->arena, err));
}

int hy_option_hostfile(hy_parser *p, const char *const *values, void *field) {
  hy_words lines = {0};
  int err = hy_parser_read_file(p, values[0], &lines);
  return err != MPI_SUCCESS
             ? err
             : hy_hosts_parse_file(p->arena, hy_text_shown(p->arena, values[0]), &lines, field);
}

int hy_option_variable(hy_parser *p, const char *const *values, void *field) {
  if (strcspn(values[0], "=") == 0) return hy_parser_refuse_value(p, "the name of a variable", values[0]);
  hy_words *variables = field;
  if (variables->count == HY_MAX_VARIABLES)
    return hy_fail(MPI_ERR_ARG, "more than %d variables are set", HY_MAX_VARIABLES);
  hy_words_add(p->arena, variables, values[0]);
  return MPI_SUCCESS;
}

/* Intel's -trace takes no value, and the next option must not pass for one. */
int hy_option_result_file(hy_parser *p, const char *const *values, void *field) {
  const char *path = strchr(values[0], '=') + 1;
  if (*path == '\0' || *path == '-') return hy_parser_refuse_value(p, "the name of a file", path);
  return hy_option_variable(p, values, field);
}

int hy_option_pair(hy_parser *p, const char *const *values, void *field) {
  const char *variable = hy_arena_format(p->arena, "%s=%s", values[0], values[1]);
  return hy_option_variable(p, &variable, field);
}

int hy_option_ordered_hosts(hy_parser *p, const char *const *values, void *field) {
  ((hy_hosts *)field)->in_order = true;
  return hy_option_hosts(p, values, field);
}

int hy_option_ordered_hostfile(hy_parser *p, const char *const *values, void *field) {
  ((hy_hosts *)field)->in_order = true;
  return hy_option_hostfile(p, values, field);
}

int hy_option_rank_file(hy_parser *p, const char *const *values, void *field) {
  hy_words lines = {0};
  int err = hy_parser_read_file(p, values[0], &lines);
  return err != MPI_SUCCESS ? err
                            : hy_rank_file_parse(p->arena, hy_text_shown(p->arena, values[0]), &lines, field);
}

int hy_option_ranks(hy_parser *p, const char *const *values, void *field) {
  if (hy_text_has_rank(values[0], 0) >= 0) return hy_option_text(p, values, field);
  return hy_parser_refuse_value(p, "ranks such as 0,4-7, all or none", values[0]);
}

int hy_option_modifier(hy_parser *p, const char *const *values, void *field) {
  enum { MOST = 1 << 16 };
  (void)field;
  p->modifiers = hy_arena_format(p->arena, "%s:%s", p->modifiers, values[0]);
  return strlen(p->modifiers) <= MOST
             ? MPI_SUCCESS
             : hy_fail(MPI_ERR_ARG, "the placement options take more than %d characters", MOST);
}

/* Each rank gets a folder under the user's, whose own percent signs stay text. */
int hy_option_output_folder(hy_parser *p, const char *const *values, void *field) {
  hy_output_options *output = field;
  char *folder = hy_arena_allocate(p->arena, 2 * strlen(values[0]) + 1), *end = folder;
  for (const char *letter = values[0]; *letter != '\0'; *end++ = *letter++)
    if (*letter == '%') *end++ = '%';
  output->files[0] = hy_arena_format(p->arena, "%s/rank.%%l/stdout", folder);
  output->files[1] = hy_arena_format(p->arena, "%s/rank.%%l/stderr", folder);
  return end > folder ? MPI_SUCCESS : hy_parser_refuse_value(p, "a folder", "");
}

int hy_option_refused(hy_parser *p, const char *const *values, void *field) {
  (void)field;
  return hy_fail(MPI_ERR_ARG, "%s is not supported; %s", p->option, values[0]);
}

int hy_option_ignored(hy_parser *p, const char *const *values, void *field) {
  (void)field;
  hy_words_add(p->arena, &p->options->ignored,
               hy_arena_format(p->arena, "%s %s", p->option, hy_text_shown(p->arena, values[0])));
  return MPI_SUCCESS;
}
