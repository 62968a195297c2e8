#include "runtime/job/bytes.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "runtime/base/error.h"

char *hy_bytes_front(const hy_bytes *queue) {
  static char nothing[1];
  return queue->data != NULL ? queue->data + queue->start : nothing;
}

void hy_bytes_free(hy_bytes *queue) {
  free(queue->data);
  *queue = (hy_bytes){0};
}

/* Lengthens the queue and returns the new part. */
static char *extend(hy_bytes *queue, size_t bytes) {
  size_t size = hy_bytes_size(queue);
  if (queue->data == NULL || queue->end + bytes >= queue->capacity) {
    size_t needed = 2 * size + bytes + 64;
    char *old = queue->data, *front = hy_bytes_front(queue);
    if (old == NULL || needed > queue->capacity) {
      queue->data = hy_allocate_or_abort(needed);
      queue->capacity = needed;
    }
    memmove(queue->data, front, size);
    if (old != queue->data) free(old);
    queue->start = 0;
    queue->end = size;
  }
  queue->end += bytes;
  queue->data[queue->end] = '\0';
  return queue->data + queue->end - bytes;
}

void hy_bytes_append(hy_bytes *queue, const void *data, size_t bytes) {
  if (bytes > 0) memcpy(extend(queue, bytes), data, bytes);
}

void hy_bytes_format(hy_bytes *queue, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  size_t length = vsnprintf(NULL, 0, format, arguments);
  va_end(arguments);
  va_start(arguments, format);
  vsnprintf(extend(queue, length), length + 1, format, arguments);
  va_end(arguments);
}

char *hy_bytes_take_line(hy_bytes *queue) {
  char *line = hy_bytes_front(queue), *end = memchr(line, '\n', hy_bytes_size(queue));
  if (end == NULL) return NULL;
  *end = '\0';
  hy_bytes_consume(queue, end + 1 - line);
  return line;
}

static ssize_t outcome(ssize_t moved) {
  if (moved > 0) return moved;
  return moved < 0 && (errno == EAGAIN || errno == EINTR) ? 0 : -1;
}

ssize_t hy_bytes_read(hy_bytes *queue, int fd) {
  char piece[32768];
  ssize_t moved = outcome(read(fd, piece, sizeof piece));
  if (moved > 0) hy_bytes_append(queue, piece, moved);
  return moved;
}

ssize_t hy_bytes_write(hy_bytes *queue, int fd) {
  if (hy_bytes_size(queue) == 0) return 0;
  ssize_t moved = send(fd, hy_bytes_front(queue), hy_bytes_size(queue), MSG_NOSIGNAL);
  if (moved < 0 && errno == ENOTSOCK) moved = write(fd, hy_bytes_front(queue), hy_bytes_size(queue));
  moved = outcome(moved);
  if (moved > 0) hy_bytes_consume(queue, moved);
  return moved;
}

void hy_bytes_put_number(hy_bytes *queue, int64_t number) { hy_bytes_append(queue, &number, sizeof number); }

void hy_bytes_put_text(hy_bytes *queue, const char *text) {
  size_t bytes = text != NULL ? strlen(text) + 1 : 0;
  hy_bytes_put_number(queue, (int64_t)bytes);
  hy_bytes_append(queue, text, bytes);
}

int64_t hy_bytes_take_number(hy_bytes *queue, int64_t least, int64_t most, bool *damaged) {
  int64_t number = 0;
  if (hy_bytes_size(queue) >= sizeof number) {
    memcpy(&number, hy_bytes_front(queue), sizeof number);
    hy_bytes_consume(queue, sizeof number);
    if (number >= least && number <= most) return number;
  }
  *damaged = true;
  return least;
}

char *hy_bytes_take_text(hy_bytes *queue, bool *damaged) {
  size_t bytes = hy_bytes_take_number(queue, 0, INT64_MAX, damaged);
  char *text = hy_bytes_front(queue);
  if (bytes == 0) return NULL;
  if (bytes > hy_bytes_size(queue) || text[bytes - 1] != '\0') {
    *damaged = true;
    return NULL;
  }
  hy_bytes_consume(queue, bytes);
  return text;
}
