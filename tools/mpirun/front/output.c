#include "tools/mpirun/front/output.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "runtime/base/error.h"
#include "runtime/base/system/clock.h"
#include "runtime/job/store.h"
#include "tools/mpirun/front/front.h"

enum {
  PROMPT_MS = 100,       /* an unfinished line is shown after this long */
  PATIENCE_MS = 2000,    /* others wait this long for its end, and then it is broken off */
  HELD_BYTES = 64 << 20, /* or until this much is waiting */
};

/* A file or terminal. The two standard streams share one if they lead to the same place. */
typedef struct sink {
  bool regular, terminal, broken;
  const hy_stream *open; /* whose line is unfinished, or NULL */
  hy_link holders;
  size_t held_bytes;
} sink;

static sink sinks[2], *sink_of[3];
static int64_t started_ms;

static void find_sinks(void) {
  if (sink_of[1] != NULL) return;
  started_ms = hy_clock_ms();
  struct stat files[2] = {0};
  for (int i = 0; i < 2; i++) {
    fstat(i + 1, &files[i]);
    sinks[i].regular = S_ISREG(files[i].st_mode);
    sinks[i].terminal = isatty(i + 1);
    hy_list_init(&sinks[i].holders);
  }
  sink_of[1] = &sinks[0];
  sink_of[2] = &sinks[files[0].st_dev != files[1].st_dev || files[0].st_ino != files[1].st_ino];
}

/* The descriptor is shared with other programs and must stay blocking, so we write only what cannot block. */
static void put(int fd, const char *data, size_t bytes) {
  sink *s = sink_of[fd];
  while (bytes > 0 && !s->broken) {
    s->broken = !s->regular && !hy_front_await_writable(fd);
    ssize_t moved = s->broken ? 0 : write(fd, data, s->regular ? bytes : (size_t)hy_min(bytes, PIPE_BUF));
    if (moved >= 0) {
      data += moved;
      bytes -= moved;
    } else if (errno != EAGAIN && errno != EINTR) {
      s->broken = true;
      if (errno == EPIPE)
        hy_front_fail(128 + SIGPIPE, SIGTERM, "%s", "");
      else
        hy_front_fail(1, SIGTERM, "cannot write the job's output: %m");
    }
  }
}

static void end_open_line(int fd) {
  if (sink_of[fd]->open != NULL) put(sink_of[fd]->open->fd, "\n", 1);
  sink_of[fd]->open = NULL;
}

static void expand_letter(const hy_stream *stream, char letter, hy_bytes *out) {
  int host = stream->plan->host_of[stream->rank];
  char date[32];
  if (letter == 'l' && stream->job > 0) hy_bytes_format(out, "%d.", stream->job);
  if (letter == 'l' || letter == 'r')
    hy_bytes_format(out, "%d", stream->rank);
  else if (letter == 'g' || letter == 'p')
    hy_bytes_format(out, "%d", letter == 'g' ? stream->job : host);
  else if (letter == 'h')
    hy_bytes_format(out, "%s", stream->plan->hosts.items[host]);
  else if (letter == 't')
    hy_bytes_format(out, "%d", (int)((hy_clock_ms() - started_ms) / 1000));
  else if (letter == 'd')
    hy_bytes_append(out, date,
                    strftime(date, sizeof date, "%a %b %e %T %Y", localtime(&(time_t){time(NULL)})));
  else
    hy_bytes_format(out, letter == '%' ? "%c" : "%%%c", letter);
}

/* See hy_output_options. */
static void expand(const hy_stream *stream, const char *pattern, hy_bytes *out) {
  for (; *pattern != '\0'; pattern++) {
    if (pattern[0] == '%' && pattern[1] != '\0')
      expand_letter(stream, *++pattern, out);
    else
      hy_bytes_append(out, pattern, 1);
  }
}

/* Appends the data with each line's prefix, or returns false if lines have none. */
static bool add_prefixes(const hy_stream *stream, const char *data, size_t bytes, bool continues,
                         hy_bytes *out) {
  const hy_output_options *options = &hy_front.options.output;
  if (!options->timed && !options->tagged && options->prefix == NULL) return false;
  for (const char *end = data + bytes; data < end; continues = false) {
    const char *newline = memchr(data, '\n', end - data), *next = newline != NULL ? newline + 1 : end;
    if (!continues && options->timed) expand(stream, "[%d] ", out);
    if (!continues && options->tagged) expand(stream, "[%l] ", out);
    if (!continues && options->prefix != NULL) expand(stream, options->prefix, out);
    hy_bytes_append(out, data, next - data);
    data = next;
  }
  return true;
}

/* Writes the first `bytes` that the stream holds. */
static void release(hy_stream *stream, size_t bytes) {
  if (bytes == 0) return;
  sink *s = sink_of[stream->fd];
  const char *data = hy_bytes_front(&stream->held);
  if (s->open != stream) end_open_line(stream->fd);
  hy_bytes text = {0};
  if (add_prefixes(stream, data, bytes, s->open == stream, &text))
    put(stream->fd, hy_bytes_front(&text), hy_bytes_size(&text));
  else
    put(stream->fd, data, bytes);
  hy_bytes_free(&text);
  s->open = data[bytes - 1] != '\n' ? stream : NULL;
  stream->held_since_ms = hy_clock_ms();
  s->held_bytes -= bytes;
  hy_bytes_consume(&stream->held, bytes);
  if (hy_bytes_size(&stream->held) > 0) return;
  hy_bytes_free(&stream->held);
  hy_list_remove(&stream->link);
}

static size_t finished_bytes(const hy_stream *stream) {
  const char *data = hy_bytes_front(&stream->held), *last = memrchr(data, '\n', hy_bytes_size(&stream->held));
  return last != NULL ? (size_t)(last + 1 - data) : 0;
}

/* Away from a terminal, whole lines matter more than prompt ones, except from the rank that reads the input.
 */
static int64_t delay_ms(const sink *s, const hy_stream *stream, bool finished) {
  if (s->open == stream || (finished && s->open == NULL)) return 0;
  if (!finished && !s->terminal && stream->rank > 0) return INT64_MAX / 2;
  return s->open == NULL ? PROMPT_MS : PATIENCE_MS;
}

/* Finished lines go first, so that they never wait behind an unfinished one that is shown now. */
static int64_t flush_sink(sink *s, bool all) {
  int64_t due_ms = INT64_MAX;
  for (int pass = 0; pass < 2; pass++) {
    HY_LIST_EACH (link, &s->holders) {
      hy_stream *stream = HY_CONTAINER(link, hy_stream, link);
      int64_t wait_ms = delay_ms(s, stream, pass == 0);
      bool due = all || s->held_bytes > HELD_BYTES || hy_clock_ms() >= stream->held_since_ms + wait_ms;
      if (due)
        release(stream, pass == 0 ? finished_bytes(stream) : hy_bytes_size(&stream->held));
      else if (pass == 1)
        due_ms = hy_min(due_ms, stream->held_since_ms + wait_ms);
    }
  }
  return due_ms;
}

int hy_output_flush(bool all) {
  find_sinks();
  int64_t due_ms = hy_min(flush_sink(&sinks[0], all), flush_sink(&sinks[1], all));
  return (int)hy_min(hy_max(due_ms - hy_clock_ms(), 0), INT32_MAX);
}

/* The file is opened for each piece, because there may be more ranks than descriptors. */
static int save(const char *path, int flags, const char *data, size_t bytes) {
  int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | flags, 0666);
  for (ssize_t moved = 0; fd >= 0 && bytes > 0 && (moved = write(fd, data, bytes)) > 0; data += moved)
    bytes -= moved;
  return fd < 0 || close(fd) != 0 || bytes > 0 ? hy_fail(MPI_ERR_OTHER, "cannot write %s: %m", path)
                                               : MPI_SUCCESS;
}

/* Ranks may share a file, which is emptied only by the first. */
static int create_file(hy_stream *stream, const char *pattern) {
  static hy_store created;
  hy_bytes text = {0};
  expand(stream, pattern, &text);
  char *path = hy_arena_copy(&hy_front.arena, hy_bytes_front(&text), hy_bytes_size(&text));
  hy_bytes_free(&text);
  stream->path = path;
  if (hy_store_get(&created, path) != NULL) return MPI_SUCCESS;
  hy_store_set(&created, path, "");
  for (char *slash = path; (slash = strchr(slash + 1, '/')) != NULL; *slash = '/') {
    *slash = '\0';
    mkdir(path, 0777);
  }
  return save(path, O_TRUNC, "", 0);
}

int hy_output_create(int job, const hy_plan *plan, hy_stream **out) {
  find_sinks();
  hy_stream *streams = *out = hy_arena_allocate(&hy_front.arena, 2 * sizeof *streams * plan->size);
  int err = MPI_SUCCESS;
  for (int i = 0; i < 2 * plan->size && err == MPI_SUCCESS; i++) {
    const char *pattern = hy_front.options.output.files[i % 2];
    streams[i] = (hy_stream){.job = job, .rank = i / 2, .fd = 1 + i % 2, .plan = plan};
    if (pattern != NULL) err = create_file(&streams[i], pattern);
  }
  return err;
}

static void write_file(hy_stream *stream, const char *data, size_t bytes) {
  hy_bytes text = {0};
  int err = add_prefixes(stream, data, bytes, stream->file_line_open, &text)
                ? save(stream->path, O_APPEND, hy_bytes_front(&text), hy_bytes_size(&text))
                : save(stream->path, O_APPEND, data, bytes);
  stream->file_line_open = data[bytes - 1] != '\n';
  hy_bytes_free(&text);
  if (err != MPI_SUCCESS) hy_front_fail(1, SIGTERM, "%s", hy_text_cause(&hy_front.arena, err));
}

void hy_output_write(hy_stream *stream, const char *data, size_t bytes) {
  if (bytes == 0) return;
  if (stream->path != NULL) write_file(stream, data, bytes);
  if (stream->path != NULL && !hy_front.options.output.copied) return;
  sink *s = sink_of[stream->fd];
  if (hy_bytes_size(&stream->held) == 0) {
    stream->held_since_ms = hy_clock_ms();
    hy_list_append(&s->holders, &stream->link);
  }
  hy_bytes_append(&stream->held, data, bytes);
  s->held_bytes += bytes;
  if (s->open == NULL || s->open == stream)
    release(stream, stream->plan->size == 1 ? hy_bytes_size(&stream->held) : finished_bytes(stream));
}

void hy_output_note(int fd, const char *text) {
  find_sinks();
  end_open_line(fd);
  put(fd, text, strlen(text));
}
