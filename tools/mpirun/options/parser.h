/* tools/mpirun/options/parser.h: what the parser, its table of options and their actions share. */
#pragma once
#include "tools/mpirun/options/options.h"

typedef struct hy_parser {
  hy_arena *arena;
  hy_line_reader *read_lines;
  hy_options *options;
  hy_section section; /* the one being read */
  bool section_begun, in_file;
  size_t bytes_read;     /* from all files */
  const char *option;    /* as the user spelled it */
  const char *modifiers; /* for --map-by, from options that stand for one */
  struct hy_choice {
    const char *value;
    int section;
  } * choices; /* for each row, its latest value */
} hy_parser;

/* `field` is where the row says the result goes. */
typedef int hy_option_action(hy_parser *p, const char *const *values, void *field);

/* Whom an option is for. A leading one is for the job up to the first program, and after that for one. */
typedef enum hy_option_scope { HY_FOR_JOB, HY_FOR_SECTION, HY_LEADING } hy_option_scope;

typedef struct hy_option_row {
  const char *names; /* each between blanks */
  int value_count;
  hy_option_action *act; /* NULL if there is nothing to do */
  hy_option_scope scope;
  size_t in_job, in_section;
  const char *meaning; /* if set, the action gets this as its first value, with the user's in place of % */
} hy_option_row;

/* table.c */
extern const hy_option_row hy_option_rows[];
extern const int hy_option_count;

/* options.c */
int hy_parser_refuse_value(hy_parser *p, const char *wanted, const char *value);
int hy_parser_read_file(hy_parser *p, const char *path, hy_words *lines);
hy_option_action hy_option_config_file, hy_option_tune_file;

/* values.c: the actions that most rows use. */
hy_option_action hy_option_flag, hy_option_text, hy_option_count_of, hy_option_errhandler, hy_option_variable,
    hy_option_pair, hy_option_hosts, hy_option_hostfile, hy_option_ordered_hosts, hy_option_ordered_hostfile,
    hy_option_rank_file, hy_option_ranks, hy_option_modifier, hy_option_output_folder, hy_option_refused,
    hy_option_ignored, hy_option_result_file;

/* foreign.c: other launchers' options whose values are small languages of their own. */
hy_option_action hy_option_mca, hy_option_output, hy_option_display, hy_option_runtime,
    hy_option_fault_tolerance, hy_option_per_socket, hy_option_xterm, hy_option_pass, hy_option_pass_list,
    hy_option_resource_manager, hy_option_gpus, hy_option_memory_binding, hy_option_universe,
    hy_option_per_host, hy_option_binding, hy_option_gtool, hy_option_debug, hy_option_cpu_bind;
