/* Other launchers' options whose values are small languages of their own. */
#include <string.h>
#include <unistd.h>

#include "runtime/base/error.h"
#include "runtime/job/pmi/wire.h"
#include "tools/mpirun/options/parser.h"

#define ONE(value) ((const char *const[]){value})

/* Calls `act` for each part of a value, until one fails. */
static int for_each(hy_parser *p, const char *value, const char *separators, hy_option_action *act,
                    void *field) {
  hy_words parts = hy_text_split(p->arena, value, separators);
  int err = MPI_SUCCESS;
  for (int i = 0; i < parts.count && err == MPI_SUCCESS; i++) err = act(p, &parts.items[i], field);
  return err;
}

/* What follows "key=", in any letter case, or NULL. */
static const char *value_of(const char *text, const char *key) {
  size_t length = strlen(key);
  return strncasecmp(text, key, length) == 0 && text[length] == '=' ? text + length + 1 : NULL;
}

/* Open MPI */

/* A parameter is a variable at home too. Most mean nothing here, and those for placement get the notice. */
int hy_option_mca(hy_parser *p, const char *const *values, void *field) {
  const char *key = values[0] + strlen("OMPI_MCA_");
  if (hy_text_among(key, "mca_base_env_list")) return for_each(p, values[1], ";", hy_option_variable, field);
  if (hy_text_among(key, "plm_rsh_agent plm_ssh_agent orte_rsh_agent"))
    p->options->remote_shell = hy_arena_copy(p->arena, values[1], strcspn(values[1], ":"));
  if (hy_text_among(key, "plm_rsh_args plm_ssh_args")) p->options->remote_arguments = values[1];
  if (hy_text_among(key, "plm") && hy_text_among(values[1], "rsh ssh")) p->options->launcher = "ssh";
  return hy_option_pair(p, values, field);
}

static int set_output_files(hy_parser *p, const char *name, hy_output_options *output) {
  int err = hy_option_output_folder(p, &name, output);
  int length = (int)(strlen(output->files[0]) - strlen("/rank.%l/stdout"));
  output->files[1] = hy_arena_format(p->arena, "%.*s.%%l.err", length, output->files[0]);
  output->files[0] = hy_arena_format(p->arena, "%.*s.%%l.out", length, output->files[0]);
  return err;
}

static int take_output_word(hy_parser *p, const char *const *values, void *field) {
  hy_output_options *output = field;
  const char *word = values[0], *file = value_of(word, "file"), *folder = value_of(word, "dir");
  if (file == NULL) file = value_of(word, "filename");
  if (folder == NULL) folder = value_of(word, "directory");
  if (file != NULL) return set_output_files(p, file, output);
  if (folder != NULL) return hy_option_output_folder(p, &folder, output);
  if (hy_text_among(word, "tag tag-detailed tag-fullname rank"))
    output->tagged = true;
  else if (hy_text_among(word, "timestamp"))
    output->timed = true;
  else if (hy_text_among(word, "merge merge-stderr-to-stdout"))
    output->merged = true;
  else if (hy_text_among(word, "copy nocopy"))
    output->copied = hy_text_among(word, "copy");
  else if (!hy_text_among(word, "raw nojobid"))
    return hy_parser_refuse_value(p, "tag, timestamp, merge, file=NAME, dir=NAME or nocopy", word);
  return MPI_SUCCESS;
}

int hy_option_output(hy_parser *p, const char *const *values, void *field) {
  ((hy_output_options *)field)->copied = true;
  return for_each(p, values[0], ",:", take_output_word, field);
}

static int take_display_word(hy_parser *p, const char *const *values, void *field) {
  (void)field;
  if (hy_text_among(values[0], "map map-devel bind bindings"))
    p->options->bindings_stream = STDOUT_FILENO;
  else if (hy_text_among(values[0], "allocation alloc"))
    p->options->shows_allocation = true;
  else
    return hy_parser_refuse_value(p, "map, bind or allocation (halyard-info --topology shows the machine)",
                                  values[0]);
  return MPI_SUCCESS;
}

int hy_option_display(hy_parser *p, const char *const *values, void *field) {
  return for_each(p, values[0], ",", take_display_word, field);
}

static int take_runtime_word(hy_parser *p, const char *const *values, void *field) {
  const char *seconds = value_of(values[0], "timeout");
  (void)field;
  if (seconds != NULL) return hy_option_count_of(p, &seconds, &p->options->timeout_s);
  if (hy_text_among(values[0], "donotlaunch"))
    p->options->dry_run = true;
  else if (hy_text_among(values[0], "recoverable"))
    p->options->survives_failures = true;
  else if (!hy_text_among(values[0],
                          "get-stack-traces report-state-on-timeout show-progress fwd-environment"))
    return hy_parser_refuse_value(p, "timeout=SECONDS, donotlaunch or recoverable", values[0]);
  return MPI_SUCCESS;
}

int hy_option_runtime(hy_parser *p, const char *const *values, void *field) {
  return for_each(p, values[0], ",", take_runtime_word, field);
}

int hy_option_fault_tolerance(hy_parser *p, const char *const *values, void *field) {
  if (hy_text_among(values[0], "no false none 0")) return MPI_SUCCESS;
  return hy_option_refused(p,
                           ONE("MPI calls do not survive a failed rank. Restart from a checkpoint, or use "
                               "--enable-recovery to let independent ranks finish"),
                           field);
}

int hy_option_per_socket(hy_parser *p, const char *const *values, void *field) {
  if (p->options->bind_to == NULL) p->options->bind_to = "socket";
  return hy_option_text(p, values, field);
}

static int add_tool(hy_parser *p, const char *ranks, const char *command, hy_words *tools) {
  hy_words words = {0};
  int err = hy_option_ranks(p, &ranks, &ranks);
  if (err != MPI_SUCCESS) return err;
  if (!hy_words_split(p->arena, command, &words) || words.count == 0)
    return hy_parser_refuse_value(p, "a command", command);
  hy_words_add(p->arena, tools, ranks);
  hy_words_add(p->arena, tools, command);
  return MPI_SUCCESS;
}

/* What is typed goes to each of the debuggers. */
int hy_option_debug(hy_parser *p, const char *const *values, void *field) {
  p->options->debugged = p->options->readers = values[0];
  return add_tool(p, values[0],
                  "gdb -q -return-child-result -ex 'set environment HALYARD_DEBUG=on' -ex run --args", field);
}

/* An exclamation mark after the ranks keeps the windows open. */
int hy_option_xterm(hy_parser *p, const char *const *values, void *field) {
  size_t length = strcspn(values[0], "!");
  int err = hy_option_variable(p, ONE("DISPLAY"), &p->options->environment);
  if (err != MPI_SUCCESS) return err;
  return add_tool(p, hy_arena_copy(p->arena, values[0], length),
                  values[0][length] == '!' ? "xterm -hold -e" : "xterm -e", field);
}

/* MPICH */

int hy_option_pass(hy_parser *p, const char *const *values, void *field) {
  (void)p;
  *(hy_passing *)field = hy_text_among(values[0], "all") ? HY_PASS_ALL : HY_PASS_NAMED;
  return MPI_SUCCESS;
}

int hy_option_pass_list(hy_parser *p, const char *const *values, void *field) {
  *(field == &p->section.environment ? &p->section.passing : &p->options->passing) = HY_PASS_NAMED;
  return for_each(p, values[0], ", ", hy_option_variable, field);
}

/* The batch system is known from its variables. */
int hy_option_resource_manager(hy_parser *p, const char *const *values, void *field) {
  *(bool *)field = hy_text_among(values[0], "user");
  if (hy_text_among(values[0], "user slurm pbs lsf sge cobalt flux")) return MPI_SUCCESS;
  return hy_parser_refuse_value(p, "user, slurm, pbs, lsf, sge, cobalt or flux", values[0]);
}

int hy_option_gpus(hy_parser *p, const char *const *values, void *field) {
  if (hy_text_among(values[0], "auto")) return MPI_SUCCESS;
  if (hy_text_among(values[0], "0")) return hy_option_variable(p, ONE("CUDA_VISIBLE_DEVICES="), field);
  int count = 0, err = hy_option_count_of(p, values, &count);
  return err != MPI_SUCCESS ? err
                            : hy_option_modifier(p, ONE(hy_arena_format(p->arena, "GPUS=%d", count)), field);
}

int hy_option_memory_binding(hy_parser *p, const char *const *values, void *field) {
  if (hy_text_among(values[0], "none firsttouch local")) return MPI_SUCCESS;
  return hy_option_refused(p, ONE("put numactl before the program"), field);
}

int hy_option_universe(hy_parser *p, const char *const *values, void *field) {
  return hy_text_among(values[0], "system infinite") ? MPI_SUCCESS : hy_option_count_of(p, values, field);
}

/* Intel MPI */

int hy_option_per_host(hy_parser *p, const char *const *values, void *field) {
  if (!hy_text_among(values[0], "all allcores")) return hy_option_count_of(p, values, field);
  p->options->map_by = hy_text_among(values[0], "all") ? "ppr:1:hwthread" : "ppr:1:core";
  return MPI_SUCCESS;
}

/* Words without a key are those of -bind-to, of which this is the older name in MPICH. */
static int take_binding_word(hy_parser *p, const char *const *values, void *field) {
  const char *pin = value_of(values[0], "pin");
  if (pin != NULL && hy_text_among(pin, "1 on yes enable")) return MPI_SUCCESS;
  if (pin != NULL && hy_text_among(pin, "0 off no disable")) return hy_option_text(p, ONE("none"), field);
  return strchr(values[0], '=') == NULL ? hy_option_text(p, values, field)
                                        : hy_option_ignored(p, values, field);
}

int hy_option_binding(hy_parser *p, const char *const *values, void *field) {
  return for_each(p, values[0], ";", take_binding_word, field);
}

static int take_tool(hy_parser *p, const char *const *values, void *field) {
  const char *colon = strrchr(values[0], ':');
  if (colon == NULL) return hy_parser_refuse_value(p, "COMMAND:RANKS", values[0]);
  hy_words parts = hy_text_split(p->arena, colon + 1, " \t=");
  if (parts.count != 1 && !(parts.count == 2 && hy_text_among(parts.items[1], "exclusive")))
    return hy_parser_refuse_value(p, "COMMAND:RANKS", values[0]);
  return add_tool(p, parts.items[0], hy_arena_copy(p->arena, values[0], colon - values[0]), field);
}

int hy_option_gtool(hy_parser *p, const char *const *values, void *field) {
  return for_each(p, values[0], ";", take_tool, field);
}

/* HPE's PALS */

int hy_option_cpu_bind(hy_parser *p, const char *const *values, void *field) {
  const char *kind = values[0];
  if (hy_text_starts(kind, "verbose")) {
    p->options->bindings_stream = STDOUT_FILENO;
    kind += strlen("verbose") + (kind[strlen("verbose")] == ',');
  }
  if (*kind == '\0') return MPI_SUCCESS;
  if (hy_text_among(kind, "depth thread")) return hy_option_text(p, ONE("hwthread"), field);
  if (!hy_text_starts(kind, "list:")) return hy_option_text(p, &kind, field);
  char *lists = hy_arena_format(p->arena, "user:%s", kind + strlen("list:"));
  for (char *at = lists + strlen("user:"); *at != '\0'; at++) {
    if (*at == ',') *at = '+';
    if (*at == ':') *at = ',';
  }
  return hy_option_text(p, ONE(lists), field);
}
