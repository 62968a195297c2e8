#include "tools/mpirun/plan/plan.h"

#include <string.h>

#include "runtime/base/error.h"
#include "runtime/job/pmi/wire.h"
#include "runtime/job/store.h"
#include "tools/mpirun/plan/mapping.h"

typedef struct planner {
  hy_arena *arena;
  const hy_options *options;
  const hy_site *site;
} planner;

/* A bare name stands for mpirun's own variable, and one that ends in * for all that begin so. */
static void add_variables(planner *p, const hy_words *variables, hy_words *out) {
  for (int i = 0; i < variables->count; i++) {
    const char *variable = variables->items[i];
    size_t length = strlen(variable);
    bool named = strchr(variable, '=') == NULL, wild = named && variable[length - 1] == '*';
    int before = out->count;
    for (int j = 0; named && j < p->site->environment.count; j++) {
      const char *own = p->site->environment.items[j];
      if (strncmp(own, variable, length - wild) == 0 && (wild || own[length] == '='))
        hy_words_add(p->arena, out, own);
    }
    if (out->count == before && !wild) hy_words_add(p->arena, out, variable);
  }
}

static void extend_path(planner *p, const char *name, const char *folder, hy_words *out) {
  hy_words own = {0};
  add_variables(p, &(hy_words){&name, 1}, &own);
  const char *rest = strchrnul(own.items[0], '=');
  rest += *rest == '=';
  hy_words_add(p->arena, out,
               hy_arena_format(p->arena, "%s=%s/%s%s%s", name, p->options->prefix, folder,
                               *rest != '\0' ? ":" : "", rest));
}

static void describe_program(planner *p, const hy_section *section, int asked_count, hy_program *out) {
  const hy_section *first = &p->options->sections[0];
  const char *const asked[][2] = {
      {"maxprocs", hy_arena_format(p->arena, "%d", asked_count)},
      {"soft", section->soft},
      {"host", section->host_text},
      {"arch", section->arch},
      {"wdir", section->directory},
      {"file", section->file},
      {"thread_level", section->thread_level},
      {"mpi_initial_errhandler", section->errhandler != NULL ? section->errhandler : first->errhandler},
      {"mpi_memory_alloc_kinds", section->memory_kinds != NULL ? section->memory_kinds : first->memory_kinds},
  };
  out->directory = section->directory != NULL ? section->directory : p->options->directory;
  out->path = section->path != NULL ? section->path : p->options->path;
  out->arguments = section->arguments;
  out->bare = (section->passing != HY_PASS_DEFAULT ? section->passing : p->options->passing) == HY_PASS_NAMED;
  for (size_t i = 0; i < HY_LENGTH(asked); i++)
    if (asked[i][1] != NULL)
      hy_words_add(p->arena, &out->variables,
                   hy_arena_format(p->arena, HY_ASKED_PREFIX "%s=%s", asked[i][0], asked[i][1]));
  add_variables(p, &section->environment, &out->variables);
}

/* Leaves it empty for srun. */
static int choose_remote_shell(planner *p, hy_words *out) {
  static const char *const shells[][2] = {{"ssh", "ssh -x -T -o BatchMode=yes"},
                                          {"rsh", "rsh"},
                                          {"lsf", "blaunch"},
                                          {"sge", "qrsh -inherit -V"},
                                          {"fork", "sh -c 'eval \"$2\"' sh"}};
  const char *kind = p->options->launcher, *shell = p->options->remote_shell;
  if (kind == NULL) kind = p->site->under_slurm && shell == NULL ? "slurm" : "ssh";
  if (hy_text_among(kind, "slurm")) return MPI_SUCCESS;
  if (hy_text_among(kind, "fork")) shell = NULL;
  for (size_t i = 0; i < HY_LENGTH(shells) && shell == NULL; i++)
    if (hy_text_among(kind, shells[i][0])) shell = shells[i][1];
  if (shell == NULL)
    return hy_fail(
        MPI_ERR_ARG,
        "the launcher \"%s\" is none of ssh, rsh, slurm, lsf, sge and fork; --remote-shell takes any command",
        hy_text_shown(p->arena, kind));
  const char *arguments = p->options->remote_arguments;
  if (hy_words_split(p->arena, shell, out) && out->count > 0 &&
      hy_words_split(p->arena, arguments != NULL ? arguments : "", out))
    return MPI_SUCCESS;
  return hy_fail(MPI_ERR_ARG, "the remote shell \"%s\" is not a command", hy_text_shown(p->arena, shell));
}

static void list_step_resources(planner *p, hy_plan *plan) {
  const hy_hosts *gpus = &p->site->slurm_gpus;
  hy_store counts = {0};
  for (const hy_host *host = gpus->items; host < gpus->items + gpus->count; host++)
    hy_store_set(&counts, host->name,
                 host->slots > 0 ? hy_arena_format(p->arena, "gpu:%d", host->slots) : "none");
  for (int i = 0; i < plan->hosts.count && gpus->count > 0; i++) {
    const char *found = hy_store_get(&counts, plan->hosts.items[i]);
    hy_words_add(p->arena, &plan->step_resources,
                 hy_arena_format(p->arena, "%s", found != NULL ? found : ""));
  }
  hy_store_clear(&counts);
}

int hy_plan_make(hy_arena *arena, const hy_options *options, const hy_site *site, hy_plan *out) {
  *out = (hy_plan){.program_count = options->section_count,
                   .programs = hy_arena_allocate(arena, options->section_count * sizeof(hy_program)),
                   .directory = site->directory,
                   .executable = site->executable,
                   .environment = site->environment,
                   .map_by = options->map_by,
                   .bind_to = options->bind_to,
                   .rank_by = options->rank_by,
                   .svg = options->svg,
                   .interface = options->interface,
                   .tools = options->tools,
                   .readers = options->readers != NULL ? options->readers : "0",
                   .debugged = options->debugged,
                   .bindings_stream = options->bindings_stream};
  planner p = {arena, options, site};
  if (options->prefix != NULL) {
    extend_path(&p, "PATH", "bin", &out->variables);
    extend_path(&p, "LD_LIBRARY_PATH", "lib", &out->variables);
  }
  add_variables(&p, &options->environment, &out->variables);
  int *asked = hy_arena_allocate(arena, options->section_count * sizeof *asked);
  int err = choose_remote_shell(&p, &out->remote_shell);
  if (err == MPI_SUCCESS) err = hy_map_to_hosts(arena, options, site, out, asked);
  list_step_resources(&p, out);
  for (int i = 0; i < options->section_count && err == MPI_SUCCESS; i++)
    describe_program(&p, &options->sections[i], asked[i], &out->programs[i]);
  return err;
}

int hy_plan_program_of(const hy_plan *plan, int rank) {
  int program = 0;
  while (rank >= plan->programs[program].end_rank) program++;
  return program;
}

int hy_plan_place(hy_arena *arena, const hy_plan *plan, const int *ranks, int count, hy_placement **out) {
  hy_placement_rule rule;
  int err = hy_placement_parse(plan->map_by, plan->bind_to, plan->rank_by, &rule);
  if (err != MPI_SUCCESS) return err;
  hy_words slots = {0};
  for (int i = 0; i < count && plan->slots.count > 0; i++)
    hy_words_add(arena, &slots, plan->slots.items[ranks[i]]);
  rule.slots = slots.items;
  return hy_placement_create(&rule, count, out);
}
