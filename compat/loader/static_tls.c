/* With an auditing library, glibc sizes the static thread-local storage before it has seen the program's
 * libraries. One that needs much of it, such as jemalloc or a sanitizer, then fails to load. So when the
 * libraries need more than the loader keeps spare, the process starts again with the tunable that reserves
 * it. None of the program's code has run by then. */
#include <fcntl.h>
#include <limits.h>
#include <link.h>

#include "compat/loader/bare.h"

static const char TUNABLES[] = "GLIBC_TUNABLES=", TUNABLE[] = "glibc.rtld.optional_static_tls=";
/* The tunable's default, and what libraries may take beyond it: the loader keeps that much for namespaces. */
enum { DEFAULT_BYTES = 512, SPARE_BYTES = 512 };

static char **arguments, **environment;
static size_t variable_count;
static bool is_settled;

/* Valgrind would lose a process that starts again. A loader that was run as a command, for which AT_BASE is
 * 0, has taken its own arguments away. */
__attribute__((constructor)) static void keep_arguments(int argc, char **argv, char **envp) {
  (void)argc;
  arguments = argv;
  environment = envp;
  while (envp[variable_count] != NULL) variable_count++;
  is_settled = hy_after_last(hy_variable(envp, "LD_PRELOAD="), "vgpreload") != NULL;
  for (const ElfW(auxv_t) *entry = (void *)&envp[variable_count + 1]; entry->a_type != AT_NULL; entry++)
    is_settled |= entry->a_type == AT_BASE && entry->a_un.a_val == 0;
}

static size_t storage_of(const char *library) {
  static ElfW(Ehdr) header;
  static ElfW(Phdr) segments[64];
  size_t bytes = 0;
  long fd = HY_SYSTEM_CALL(openat, AT_FDCWD, library, O_RDONLY, 0), got = 0;
  if (fd < 0) return 0;
  if (HY_SYSTEM_CALL(pread64, fd, &header, sizeof header, 0) == sizeof header)
    got = HY_SYSTEM_CALL(pread64, fd, segments, sizeof segments, header.e_phoff);
  for (int i = 0; i < got / (long)sizeof *segments && i < header.e_phnum; i++)
    if (segments[i].p_type == PT_TLS) bytes = segments[i].p_memsz + segments[i].p_align;
  HY_SYSTEM_CALL(close, fd, 0, 0, 0);
  return bytes;
}

/* The last setting counts. One that is not decimal counts as too little. */
static size_t reserved(const char *tunables) {
  const char *digit = hy_after_last(tunables, TUNABLE);
  size_t bytes = digit != NULL ? 0 : DEFAULT_BYTES;
  for (; digit != NULL && *digit >= '0' && *digit <= '9'; digit++) bytes = 10 * bytes + (*digit - '0');
  return bytes;
}

/* Returns only if it fails. */
static void start_again(const char *tunables, size_t bytes) {
  static char program[PATH_MAX], setting[PATH_MAX], number[24];
  char *digits = &number[sizeof number - 1], *end = setting, *limit = setting + sizeof setting;
  for (; bytes > 0; bytes /= 10) *--digits = (char)('0' + bytes % 10);
  const char *parts[] = {TUNABLES, tunables, *tunables != '\0' ? ":" : "", TUNABLE, digits};
  for (size_t i = 0; i < HY_LENGTH(parts); i++) end = hy_append(end, limit, parts[i]);

  char *changed[variable_count + 2], **next = changed;
  for (size_t i = 0; i < variable_count; i++)
    if (hy_after(environment[i], TUNABLES) == NULL) *next++ = environment[i];
  next[0] = setting;
  next[1] = NULL;
  if (end < limit - 1 &&
      HY_SYSTEM_CALL(readlinkat, AT_FDCWD, "/proc/self/exe", program, sizeof program - 1) > 0)
    HY_SYSTEM_CALL(execve, program, arguments, changed, 0);
}

HY_EXPORT unsigned la_objopen(struct link_map *map, Lmid_t lmid, uintptr_t *cookie) {
  static size_t needed;
  (void)lmid, (void)cookie;
  if (is_settled || hy_after_last(map->l_name, "/") == NULL) return 0;
  needed += storage_of(map->l_name);
  const char *tunables = hy_variable(environment, TUNABLES);
  if (needed <= reserved(tunables) + SPARE_BYTES) return 0;
  start_again(tunables, needed + DEFAULT_BYTES);
  is_settled = true;
  return 0;
}

HY_EXPORT void la_activity(uintptr_t *cookie, unsigned flag) {
  (void)cookie;
  is_settled |= flag == LA_ACT_CONSISTENT;
}
