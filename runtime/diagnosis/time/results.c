#include "runtime/diagnosis/time/results.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/base/error.h"
#include "runtime/base/settings.h"
#include "runtime/diagnosis/time/output/output.h"

typedef struct result_file {
  const char *setting, *noun;
  FILE *stream; /* NULL if it is not wanted */
  char path[PATH_MAX];
} result_file;

static result_file page = {.setting = "HALYARD_PROFILE_PAGE", .noun = "the profile's page"};
static result_file trace = {.setting = "HALYARD_TRACE", .noun = "the timeline"};
static hy_summary summary;
static hy_trace_file trace_file;

/* A forgotten name would make the program's own that of the file. */
static bool is_program(const char *path) {
  char start[4] = "";
  struct stat status;
  FILE *old = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "re") : NULL;
  if (old == NULL) return false;
  size_t bytes = fread(start, 1, sizeof start, old);
  fclose(old);
  return bytes == sizeof start && (memcmp(start, "\177ELF", 4) == 0 || memcmp(start, "#!", 2) == 0);
}

static int open_file(result_file *file, bool spawned) {
  const char *name = getenv(file->setting);
  if (name == NULL) return hy_fail(MPI_ERR_ARG, "%s can be set only in the environment", file->setting);
  const char *dot = strrchr(basename(name), '.');
  int stem = (int)(dot != NULL ? (size_t)(dot - name) : strlen(name));
  char number[16] = "";
  if (spawned) snprintf(number, sizeof number, "-%d", (int)getpid());
  snprintf(file->path, sizeof file->path, "%.*s%s%s", stem, name, number, name + stem);
  if (is_program(file->path))
    return hy_fail(MPI_ERR_IO, "%s would replace the program %s (%s)", file->noun, file->path, file->setting);
  file->stream = fopen(file->path, "we");
  if (file->stream != NULL) return MPI_SUCCESS;
  return hy_fail(MPI_ERR_IO, "cannot write %s to %s (%s): %m", file->noun, file->path, file->setting);
}

int hy_results_open(bool spawned) {
  int err = hy_settings.profile_page != 0 ? open_file(&page, spawned) : MPI_SUCCESS;
  if (err == MPI_SUCCESS && hy_settings.trace != 0) err = open_file(&trace, spawned);
  trace_file.out = trace.stream;
  return err;
}

void hy_results_add(int rank, hy_bytes *record) {
  hy_summary_add(&summary, rank, record);
  if (trace.stream != NULL) hy_trace_file_add(&trace_file, &summary, rank, record);
}

static void close_file(result_file *file, const char *remark) {
  bool failed = ferror(file->stream) != 0;
  if (fclose(file->stream) != 0 || failed)
    fprintf(stderr, "halyard: warning: cannot write %s to %s: %m\n", file->noun, file->path);
  else
    fprintf(stderr, "halyard: %s is in %s%s\n", file->noun, file->path, remark);
}

void hy_results_close(void) {
  hy_summary_conclude(&summary);
  if ((hy_settings.profile | hy_settings.profile_page) != 0) hy_text_profile_print(&summary);
  if (page.stream != NULL) {
    hy_page_write(page.stream, &summary);
    close_file(&page, "");
  }
  if (trace.stream != NULL) {
    hy_trace_file_finish(&trace_file);
    close_file(&trace, trace_file.dropped > 0 ? ". It lacks the start of the run; raise HALYARD_TRACE_EVENTS "
                                                "or use MPI_Pcontrol."
                                              : "");
  }
  hy_summary_free(&summary);
}
