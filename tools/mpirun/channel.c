#include "tools/mpirun/channel.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum { HEADER_BYTES = offsetof(hy_frame, data) };

void hy_channel_open(hy_channel *channel, int in, int out) {
  *channel = (hy_channel){.in = in, .out = out};
  fcntl(in, F_SETFL, O_NONBLOCK);
  fcntl(out, F_SETFL, O_NONBLOCK);
}

void hy_channel_close(hy_channel *channel) {
  if (channel->in >= 0) close(channel->in);
  if (channel->out != channel->in) close(channel->out);
  channel->in = channel->out = -1;
  hy_bytes_free(&channel->received);
  hy_bytes_free(&channel->unsent);
}

/* A frame ends in a newline, because srun holds an unfinished line back. */
void hy_channel_send(hy_channel *channel, hy_frame frame) {
  if (channel->out < 0) return;
  hy_bytes_append(&channel->unsent, &frame, HEADER_BYTES);
  hy_bytes_append(&channel->unsent, frame.data, frame.bytes);
  hy_bytes_append(&channel->unsent, "\n", 1);
}

void hy_channel_send_text(hy_channel *channel, hy_frame_type type, int rank, int value, const char *text) {
  hy_channel_send(channel, (hy_frame){type, rank, value, strlen(text), (char *)text});
}

/* If the other end has gone, the reading side notices. */
void hy_channel_watch(hy_channel *channel, bool reading, struct pollfd *entries) {
  if (hy_bytes_write(&channel->unsent, channel->out) < 0) hy_bytes_free(&channel->unsent);
  entries[0] = (struct pollfd){reading ? channel->in : -1, POLLIN, 0};
  entries[1] = (struct pollfd){hy_bytes_size(&channel->unsent) > 0 ? channel->out : -1, POLLOUT, 0};
}

bool hy_channel_take(hy_channel *channel, hy_frame *out) {
  size_t size = hy_bytes_size(&channel->received);
  if (size < HEADER_BYTES) return false;
  memcpy(out, hy_bytes_front(&channel->received), HEADER_BYTES);
  if (size - HEADER_BYTES <= out->bytes) return false;
  out->data = hy_bytes_front(&channel->received) + HEADER_BYTES;
  out->data[out->bytes] = '\0';
  hy_bytes_consume(&channel->received, HEADER_BYTES + (size_t)out->bytes + 1);
  return true;
}
