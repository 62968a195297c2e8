/* tools/mpirun/options/options.h: reads mpirun's command line. It is pure, given a pure way to read files.
 * Ownership: the result borrows from the arguments and the arena. */
#pragma once
#include "tools/mpirun/plan/hosts.h"
#include "tools/mpirun/plan/rank_file.h"

enum {
  HY_MAX_PROGRAMS = 1 << 16,
  HY_MAX_VARIABLES = 4096 /* of the job, and of each program */,
  HY_MAX_BYTES_READ = 64 << 20
};

/* Which of mpirun's variables go to other hosts. */
typedef enum hy_passing { HY_PASS_DEFAULT, HY_PASS_ALL, HY_PASS_NAMED } hy_passing;

/* One program, between colons. Zero or NULL means that an option was not given. */
typedef struct hy_section {
  int count;
  hy_hosts hosts;
  const char *host_text, *directory, *path, *soft, *arch, *file, *thread_level, *errhandler, *memory_kinds;
  hy_words environment; /* NAME=value, or NAME for mpirun's own value */
  hy_passing passing;
  hy_words arguments; /* the program first */
} hy_section;

/* In a pattern, %r is the rank, %g the number of its job, %l both if that is not 0, %h its host, %p the
 * number of that host, %t the seconds since the start, %d the date and time, and %% a percent sign. */
typedef struct hy_output_options {
  bool tagged, timed;
  const char *prefix;   /* a pattern for the start of each line */
  const char *files[2]; /* patterns for where stdout and stderr go */
  bool copied;          /* what goes to a file is printed too */
  bool merged;          /* stderr goes with stdout */
} hy_output_options;

typedef struct hy_options {
  hy_section *sections;
  int section_count;
  hy_hosts hosts; /* from hostfiles */
  hy_words environment;
  hy_passing passing;
  const char *directory, *path; /* for the programs that give none */
  const char *map_by, *bind_to, *rank_by, *svg;
  hy_rank_entries rank_file;
  const char *launcher, *remote_shell, *remote_arguments, *interface, *prefix;
  hy_output_options output;
  const char *readers;  /* as in hy_plan */
  const char *debugged; /* as in hy_plan */
  hy_words tools;       /* as in hy_plan */
  int bindings_stream;  /* as in hy_plan */
  int per_host, universe_size, timeout_s;
  hy_words ignored; /* options that would have changed placement at home */
  bool ignores_allocation, shows_allocation, shows_exit_codes, survives_failures;
  bool quiet, dry_run, help, version;
} hy_options;

typedef int hy_line_reader(hy_arena *arena, const char *path, hy_words *lines);

/* `arguments` leaves out mpirun's own name. Fails with MPI_ERR_ARG. */
int hy_options_parse(hy_arena *arena, const hy_words *arguments, hy_line_reader *read_lines, hy_options *out);

/* Names the options and variables of other launchers that would have changed placement there and are ignored
 * here, or is NULL. `environment` is mpirun's own. */
const char *hy_options_notice(hy_arena *arena, const hy_options *options, const hy_words *environment);

extern const char hy_options_help[];
