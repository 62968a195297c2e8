/* Finds what would have changed placement under another launcher, and does not here. */
#include <fnmatch.h>
#include <string.h>

#include "runtime/job/bytes.h"
#include "runtime/job/store.h"
#include "tools/mpirun/options/options.h"

static bool matches_any(const char *variable, const char *const *patterns) {
  while (*patterns != NULL && fnmatch(*patterns, variable, FNM_CASEFOLD) != 0) patterns++;
  return *patterns != NULL;
}

static bool would_place(const char *variable) {
  static const char *const placing[] = {"I_MPI_PIN*=?*",
                                        "I_MPI_PERHOST=?*",
                                        "I_MPI_HYDRA_HOST_FILE=?*",
                                        "I_MPI_OFFLOAD_CELL*=?*",
                                        "I_MPI_OFFLOAD_DEVICES=?*",
                                        "I_MPI_OFFLOAD_DOMAIN*=?*",
                                        "HYDRA_BINDING=?*",
                                        "HYDRA_MAPPING=?*",
                                        "HYDRA_MEMBIND=?*",
                                        "HYDRA_HOST_FILE=?*",
                                        "MV[2P]_CPU_MAPPING=?*",
                                        "MV[2P]_*BINDING_*=?*",
                                        "MV[2P]_ENABLE_AFFINITY=?*",
                                        "MV[2P]_THREADS_PER_PROCESS=?*",
                                        "MPICH_RANK_REORDER_METHOD=?*",
                                        "PALS_CPU_BIND=?*",
                                        "PALS_PPN=?*",
                                        "????_MCA_rmaps*=?*",
                                        "????_MCA_hwloc_*_bind*=?*",
                                        "????_MCA_hwloc_*_cpu_*=?*",
                                        "????_MCA_hwloc_*hwthread*=?*",
                                        "????_MCA_*_default_hostfile=?*",
                                        "????_MCA_*rankfile=?*",
                                        "OMPI_MCA_mpi_paffinity_alone=?*",
                                        NULL};
  /* These ask for what we do anyway, or only for output. */
  static const char *const harmless[] = {"*_verbose=*",
                                         "*_report_bindings=*",
                                         "*_display_*=*",
                                         "*_base_oversubscribe=*",
                                         "*_mapping_policy=:oversubscribe",
                                         "I_MPI_PIN=1",
                                         "I_MPI_PIN=on",
                                         "I_MPI_PIN=yes",
                                         "I_MPI_PIN=enable",
                                         NULL};
  return matches_any(variable, placing) && !matches_any(variable, harmless);
}

static void name_once(const char *name, hy_store *seen, hy_bytes *list) {
  enum { LONGEST_LIST = 1024 };
  if (hy_store_get(seen, name) != NULL || hy_bytes_size(list) > LONGEST_LIST) return;
  hy_store_set(seen, name, "");
  hy_bytes_format(list, "%s%s", hy_bytes_size(list) > 0 ? ", " : "", name);
}

static void name_variables(hy_arena *arena, const hy_words *variables, hy_store *seen, hy_bytes *list) {
  for (int i = 0; i < variables->count; i++) {
    const char *variable = variables->items[i];
    if (would_place(variable))
      name_once(hy_text_shown(arena, hy_arena_copy(arena, variable, strcspn(variable, "="))), seen, list);
  }
}

const char *hy_options_notice(hy_arena *arena, const hy_options *options, const hy_words *environment) {
  hy_store seen = {0};
  hy_bytes list = {0};
  for (int i = 0; i < options->ignored.count; i++) name_once(options->ignored.items[i], &seen, &list);
  name_variables(arena, &options->environment, &seen, &list);
  for (int i = 0; i < options->section_count; i++)
    name_variables(arena, &options->sections[i].environment, &seen, &list);
  name_variables(arena, environment, &seen, &list);
  const char *notice = NULL;
  if (hy_bytes_size(&list) > 0 && !options->quiet)
    notice = hy_arena_format(
        arena, "ignoring %s. Place ranks with --hostfile, --map-by and --bind-to; -q hides this notice",
        hy_bytes_front(&list));
  hy_bytes_free(&list);
  hy_store_clear(&seen);
  return notice;
}
