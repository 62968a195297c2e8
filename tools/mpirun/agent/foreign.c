#include "tools/mpirun/agent/foreign.h"

#include <fcntl.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tools/mpirun/agent/agent.h"
#include "tools/mpirun/agent/pmix.h"

#define FORMAT(...) hy_arena_format(&hy_agent.arena, __VA_ARGS__)

typedef struct image {
  const char *bytes;
  size_t size;
} image;

/* Empty unless it is an ELF file. It stays mapped until the exec. */
static image map_file(const char *path) {
  struct stat file;
  void *bytes = MAP_FAILED;
  int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (fd >= 0 && fstat(fd, &file) == 0 && (size_t)file.st_size >= sizeof(ElfW(Ehdr)))
    bytes = mmap(NULL, file.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
  if (fd >= 0) close(fd);
  return bytes != MAP_FAILED && memcmp(bytes, ELFMAG, SELFMAG) == 0 ? (image){bytes, file.st_size}
                                                                    : (image){0};
}

static image map_program(const char *name) {
  const char *search = getenv("PATH");
  char *rest = NULL, *folders = FORMAT("%s", search != NULL && strchr(name, '/') == NULL ? search : "");
  for (char *folder = strtok_r(folders, ":", &rest); folder != NULL; folder = strtok_r(NULL, ":", &rest))
    if (access(FORMAT("%s/%s", folder, name), X_OK) == 0) return map_file(FORMAT("%s/%s", folder, name));
  return map_file(name);
}

static bool holds(image file, size_t offset, size_t bytes) {
  return offset <= file.size && bytes <= file.size - offset;
}

static bool contains(image part, const char *text) {
  return part.size > 0 && memmem(part.bytes, part.size, text, strlen(text)) != NULL;
}

/* The strings of the dynamic section, among which are the program's libraries and its run path. */
static image dynamic_strings(image file) {
  ElfW(Ehdr) header = {0};
  ElfW(Shdr) section;
  if (file.size > 0) memcpy(&header, file.bytes, sizeof header);
  if (!holds(file, header.e_shoff, header.e_shnum * sizeof section)) return (image){0};
  for (size_t i = 0; i < header.e_shnum; i++) {
    memcpy(&section, file.bytes + header.e_shoff + i * sizeof section, sizeof section);
    if (section.sh_type == SHT_STRTAB && (section.sh_flags & SHF_ALLOC) != 0 &&
        holds(file, section.sh_offset, section.sh_size))
      return (image){file.bytes + section.sh_offset, section.sh_size};
  }
  return (image){0};
}

/* Every MPI library holds the names that MPI_Type_get_name returns. Halyard's own tools hold them too. */
static bool has_mpi_inside(image file) {
  return !contains(dynamic_strings(file), "libmpi") && contains(file, "MPI_LONG_DOUBLE_INT") &&
         !contains(file, "HALYARD_");
}

static void add_auditor(const char *path) {
  const char *others = getenv("LD_AUDIT");
  if (access(path, R_OK) != 0) return; /* an mpirun that was copied without Halyard's libraries */
  if (others == NULL || others[0] == '\0')
    setenv("LD_AUDIT", path, 1);
  else if (strstr(others, path) == NULL)
    setenv("LD_AUDIT", FORMAT("%s:%s", path, others), 1);
}

/* Valgrind reports how glibc ends a process that has an auditing library, so its program is the one to see.
 */
static const char *program_of(const hy_words *command) {
  int i = strcmp(basename(command->items[0]), "valgrind") == 0;
  while (i > 0 && i < command->count && command->items[i][0] == '-') i++;
  return command->items[i < command->count ? i : 0];
}

static bool asks_to_keep(const hy_words *variables) {
  for (int i = 0; i < variables->count; i++)
    if (strcasecmp(variables->items[i], "HALYARD_KEEP_MPI=on") == 0) return true;
  return false;
}

bool hy_foreign_may_be_kept(void) {
  const hy_plan *plan = &hy_agent.plan;
  bool asked = asks_to_keep(&plan->environment) || asks_to_keep(&plan->variables);
  for (int i = 0; i < plan->program_count; i++) asked |= asks_to_keep(&plan->programs[i].variables);
  return asked;
}

/* Open MPI, and an MPICH that was built for PMIx alone, would find no launcher and run each rank as a job of
 * its own. Asked for a component that does not exist, they print its name and fail instead. */
static void forbid_single_ranks(void) {
  setenv("OMPI_MCA_pml", "Open-MPI-cannot-join-a-job-of-Halyard:see-migrating.md", 1);
  setenv("PMIX_MCA_gds", "PMIx-cannot-join-a-job-of-Halyard:see-migrating.md", 1);
}

static void lead_to_pmix(const hy_words *variables) {
  for (int i = 0; i < variables->count; i++) putenv((char *)variables->items[i]);
  /* Open MPI 4's other components for launchers would decide that the rank has none. */
  setenv("OMPI_MCA_schizo", "ompi", 0);
}

void hy_foreign_prepare(const hy_words *command, int local_rank, bool reports) {
  const char *keep = getenv("HALYARD_KEEP_MPI");
  bool kept = keep != NULL && strcasecmp(keep, "on") == 0;
  if (kept && hy_pmix_variables(local_rank) != NULL)
    lead_to_pmix(hy_pmix_variables(local_rank));
  else if (hy_agent.plan.size > 1)
    forbid_single_ranks();
  if (kept) return;

  char *prefix = FORMAT("%s", hy_agent.plan.executable);
  for (int i = 0; i < 2 && strchr(prefix, '/') != NULL; i++) *strrchr(prefix, '/') = '\0';
  const char *program = program_of(command);
  image file = map_program(program), strings = dynamic_strings(file);
  if (contains(strings, "libmpi_abi.so") && contains(strings, FORMAT("%s/lib", prefix))) return;
  add_auditor(FORMAT("%s/lib/halyard/redirect.so", prefix));
  if (reports && has_mpi_inside(file))
    dprintf(STDERR_FILENO,
            "mpirun: \"%s\" is linked statically with another MPI library, so it does not run on Halyard; "
            "link it "
            "dynamically, or say --keep-mpi\n",
            hy_text_shown(&hy_agent.arena, program));
}
