/* An auditing library (rtld-audit(7)) that answers every search for an MPI library with one of Halyard's.
 * The loader asks it before it looks at DT_RPATH, and also for dlopen. */
#include <fcntl.h>
#include <limits.h>
#include <link.h>

#include "compat/loader/bare.h"

/* The files lie in this library's folder. */
static const struct {
  const char *pattern, *file;
} libraries[] = {
    {"libmpi_abi.so.1*", "../libmpi_abi.so.1"},
    {"libmpifort_abi.so.1*", "../libmpifort_abi.so.1"},
#include "libraries.h"
};

enum { MOST_LINKS = 40 };

static char own_path[PATH_MAX];
/* The loader holds a lock, and has copied one answer before it asks again. */
static char answer[PATH_MAX];

static const char *file_name(const char *path) {
  const char *name = hy_after_last(path, "/");
  return name != NULL ? name : path;
}

/* A star in the pattern stands for any text. */
static bool matches(const char *pattern, const char *name) {
  if (*pattern == '*') return matches(pattern + 1, name) || (*name != '\0' && matches(pattern, name + 1));
  return *pattern == *name && (*name == '\0' || matches(pattern + 1, name + 1));
}

/* Writes the path that `name` has when seen from the folder of the file `neighbour`, which may be `out`. */
static char *beside(const char *neighbour, const char *name, char out[PATH_MAX]) {
  int64_t folder = name[0] != '/' ? hy_min(file_name(neighbour) - neighbour, PATH_MAX - 1) : 0;
  hy_append(out, out + folder + 1, neighbour);
  hy_append(out + folder, out + PATH_MAX, name);
  return out;
}

/* glibc hands main's arguments to constructors. LD_AUDIT is a list, with colons between its paths. */
__attribute__((constructor)) static void find_own_path(int argc, char **argv, char **environment) {
  (void)argc, (void)argv;
  const char *list = hy_variable(environment, "LD_AUDIT="), *end = hy_after_last(list, "halyard/redirect.so");
  if (end == NULL) return;
  const char *start = end;
  while (start > list && start[-1] != ':') start--;
  hy_append(own_path, own_path + hy_min(end - start + 1, PATH_MAX), start);
}

HY_EXPORT unsigned la_version(unsigned version) { return version < LAV_CURRENT ? version : LAV_CURRENT; }

/* A link such as libmpi.so shows its family only in its target. */
static const char *replacement(const char *path) {
  static char target[PATH_MAX];
  for (int links = 0; links < MOST_LINKS; links++) {
    for (size_t i = 0; i < HY_LENGTH(libraries); i++)
      if (matches(libraries[i].pattern, file_name(path))) return libraries[i].file;
    if (file_name(path) == path) break;
    long length = HY_SYSTEM_CALL(readlinkat, AT_FDCWD, path, target, sizeof target - 1);
    if (length < 0) break;
    target[length] = '\0';
    path = beside(path, target, answer);
  }
  return NULL;
}

static bool is_part_of_ucx(const char *name) {
  return matches("libucp.so.0*", name) || matches("libuct.so.0*", name) || matches("libucs.so.0*", name) ||
         matches("libucm.so.0*", name);
}

/* The loader calls it with the name that was asked for, and then with each path that it tries. */
HY_EXPORT char *la_objsearch(const char *name, uintptr_t *cookie, unsigned flag) {
  /* The parts of UCX must be of one version. But the loader would look for those that libucp needs in the
   * program's DT_RPATH, and a conda environment has the UCX of its own MPI there. */
  const char *asker = ((const struct link_map *)*cookie)->l_name;
  if (flag == LA_SER_ORIG && is_part_of_ucx(name) && is_part_of_ucx(file_name(asker)) &&
      HY_SYSTEM_CALL(faccessat, AT_FDCWD, beside(asker, name, answer), F_OK, 0) == 0)
    return answer;
  const char *file = matches("libmpi*", file_name(name)) ? replacement(name) : NULL;
  return file != NULL ? beside(own_path, file, answer) : (char *)name;
}
