#include "runtime/diagnosis/where/symbols.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "runtime/base/error.h"
#include "runtime/base/system/library.h"

typedef struct place {
  const char *function, *file; /* each may be NULL */
  int line;
} place;

static void put_place(hy_bytes *out, const char *prefix, place at, const char *path, uint64_t offset) {
  if (at.function != NULL && at.file != NULL)
    hy_bytes_format(out, "%s%.300s at %s:%d\n", prefix, at.function, at.file, at.line);
  else if (at.function != NULL)
    hy_bytes_format(out, "%s%.300s (%s+0x%" PRIx64 ")\n", prefix, at.function, basename(path), offset);
  else
    hy_bytes_format(out, "%s%s+0x%" PRIx64 "\n", prefix, path, offset);
}

#if __has_include(<elfutils/libdwfl.h>)
#include <dwarf.h>
#include <elfutils/libdwfl.h>

// clang-format off
#define CALLS(X) \
  X(dwfl_begin) X(dwfl_end) X(dwfl_report_elf) X(dwfl_report_end) X(dwfl_build_id_find_debuginfo) \
  X(dwfl_module_addrname) X(dwfl_module_getsrc) X(dwfl_lineinfo) X(dwfl_module_addrdie) X(dwarf_getscopes) \
  X(dwarf_getscopes_die) X(dwarf_tag) X(dwarf_diename) X(dwarf_attr) X(dwarf_formudata) X(dwarf_getsrcfiles) \
  X(dwarf_filesrc)
// clang-format on
#define FIELD(name) __typeof__(name) *name;
#define SYMBOL(name) {#name, &dw.name, false},

static struct { CALLS(FIELD) } dw;

typedef struct open_file {
  struct open_file *next;
  Dwfl *session;
  Dwfl_Module *module; /* NULL if the file cannot be read */
  char path[];
} open_file;
static open_file *open_files;

/* Debug files are looked for by build id on this host, and never on a server. */
static Dwfl_Module *module_of(const char *path) {
  static Dwfl_Callbacks callbacks;
  for (const open_file *file = open_files; file != NULL; file = file->next)
    if (strcmp(file->path, path) == 0) return file->module;
  const hy_symbol symbols[] = {CALLS(SYMBOL)};
  struct stat status;
  if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) ||
      hy_library_load("libdw.so.1", symbols, HY_LENGTH(symbols)) != MPI_SUCCESS)
    return NULL;
  open_file *file = hy_allocate_or_abort(sizeof *file + strlen(path) + 1);
  memcpy(file->path, path, strlen(path));
  file->next = open_files;
  open_files = file;
  callbacks.find_debuginfo = dw.dwfl_build_id_find_debuginfo;
  file->session = dw.dwfl_begin(&callbacks);
  if (file->session == NULL) return NULL;
  file->module = dw.dwfl_report_elf(file->session, path, path, -1, 0, true);
  dw.dwfl_report_end(file->session, NULL, NULL);
  return file->module;
}

void hy_symbols_close(void) {
  for (open_file *file = NULL; (file = open_files) != NULL; free(file)) {
    open_files = file->next;
    dw.dwfl_end(file->session);
  }
}

static place call_site_of(Dwarf_Die *unit, Dwarf_Die *inlined) {
  Dwarf_Attribute attribute;
  Dwarf_Word file = 0, line = 0;
  Dwarf_Files *files = NULL;
  if (dw.dwarf_formudata(dw.dwarf_attr(inlined, DW_AT_call_file, &attribute), &file) != 0 ||
      dw.dwarf_formudata(dw.dwarf_attr(inlined, DW_AT_call_line, &attribute), &line) != 0 ||
      dw.dwarf_getsrcfiles(unit, &files, NULL) != 0)
    return (place){0};
  return (place){NULL, dw.dwarf_filesrc(files, file, NULL, NULL), (int)line};
}

/* Puts the calls that were inlined at the offset, and returns the place of the outermost in its function. */
static place put_inlined(hy_bytes *out, const char *prefix, Dwfl_Module *module, const char *path,
                         uint64_t offset) {
  place at = {0};
  Dwfl_Line *line = dw.dwfl_module_getsrc(module, offset);
  if (line != NULL) at.file = dw.dwfl_lineinfo(line, NULL, &at.line, NULL, NULL, NULL);
  Dwarf_Addr bias = 0;
  Dwarf_Die *unit = dw.dwfl_module_addrdie(module, offset, &bias), *innermost = NULL, *scopes = NULL;
  int count = unit != NULL && dw.dwarf_getscopes(unit, offset - bias, &innermost) > 0
                  ? dw.dwarf_getscopes_die(innermost, &scopes)
                  : 0;
  for (int i = 0; i < count; i++) {
    if (dw.dwarf_tag(&scopes[i]) != DW_TAG_inlined_subroutine) continue;
    at.function = dw.dwarf_diename(&scopes[i]);
    put_place(out, prefix, at, path, offset);
    at = call_site_of(unit, &scopes[i]);
  }
  free(innermost);
  free(scopes);
  return at;
}

/* The caller frees it. NULL unless the name is C++'s. */
static char *demangle(const char *name) {
  char *(*call)(const char *, char *, size_t *, int *) = NULL;
  bool loaded =
      name != NULL && strncmp(name, "_Z", 2) == 0 &&
      hy_library_load("libstdc++.so.6", &(hy_symbol){"__cxa_demangle", &call, false}, 1) == MPI_SUCCESS;
  return loaded ? call(name, NULL, NULL, &(int){0}) : NULL;
}

bool hy_symbols_put(hy_bytes *out, const char *prefix, const char *path, uint64_t offset) {
  Dwfl_Module *module = module_of(path);
  place at = module != NULL ? put_inlined(out, prefix, module, path, offset) : (place){0};
  const char *name = module != NULL ? dw.dwfl_module_addrname(module, offset) : NULL;
  char *readable = demangle(name);
  at.function = readable != NULL ? readable : name;
  put_place(out, prefix, at, path, offset);
  free(readable);
  return name != NULL && (strcmp(name, "main") == 0 || strcmp(name, "MAIN__") == 0);
}

#else

bool hy_symbols_put(hy_bytes *out, const char *prefix, const char *path, uint64_t offset) {
  put_place(out, prefix, (place){0}, path, offset);
  return false;
}

void hy_symbols_close(void) {}

#endif
