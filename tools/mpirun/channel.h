/* tools/mpirun/channel.h: the frames that mpirun's processes exchange.
 * The front (front/) faces the user and makes every decision. Each job has a tree of agents (agent/) below
 * it, which run the ranks and pass frames up and down. A channel joins two neighbours and never blocks. */
#pragma once
#include <poll.h>

#include "runtime/job/bytes.h"

typedef enum hy_frame_type {
  HY_FRAME_BEAT, /* either way: the sender is alive */
  /* Downwards. */
  HY_FRAME_PLAN,        /* rank: the agent's host; value: its first local rank; the encoded plan */
  HY_FRAME_FENCE,       /* all ranks have arrived; their put requests, one a line */
  HY_FRAME_REPLY,       /* a PMI line for the rank */
  HY_FRAME_INPUT,       /* for the readers; nothing means the end */
  HY_FRAME_SIGNAL,      /* value: a signal for all ranks */
  HY_FRAME_END,         /* value: the signal that ends the job, or 0 when all ranks have left. rank: 1 if they
                         * get the time to checkpoint. A second one with SIGKILL cuts that time short. */
  HY_FRAME_FIND_STACKS, /* hy_stack_requests */
  /* Upwards. */
  HY_FRAME_OUTPUT,      /* value: 1 or 2, the stream; rank -1: the agent's own lines */
  HY_FRAME_REQUEST,     /* a PMI line from the rank that concerns the whole job */
  HY_FRAME_EXIT,        /* value: the rank's wait status */
  HY_FRAME_FAILURE,     /* value: a status for mpirun; the reason */
  HY_FRAME_INPUT_TAKEN, /* by one reader; value: 1 if it has closed its input instead */
  HY_FRAME_STACK,       /* the rank's location (where/stack.h), with no frames if they cannot be read */
} hy_frame_type;

typedef struct hy_stack_request {
  int32_t rank, process; /* 0 for the process that the agent started */
} hy_stack_request;

typedef struct hy_frame {
  int32_t type, rank, value;
  uint32_t bytes;
  char *data; /* of a received frame: followed by a 0, and valid until the channel next reads */
} hy_frame;

typedef struct hy_channel {
  int in, out; /* -1 once closed; they may be one descriptor */
  hy_bytes received, unsent;
} hy_channel;

void hy_channel_open(hy_channel *channel, int in, int out);
void hy_channel_close(hy_channel *channel);
void hy_channel_send(hy_channel *channel, hy_frame frame);
void hy_channel_send_text(hy_channel *channel, hy_frame_type type, int rank, int value, const char *text);
/* Writes what it can, and fills two entries for poll. */
void hy_channel_watch(hy_channel *channel, bool reading, struct pollfd *entries);
/* Takes the next whole frame from channel->received. */
bool hy_channel_take(hy_channel *channel, hy_frame *out);
