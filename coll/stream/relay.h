/* coll/stream/relay.h: has the engine start or complete requests when a stream gets to a trigger.
 * Threads: the caller holds the process lock. */
#pragma once
#include "coll/stream/program.h"

enum { HY_STARTS = 1, HY_WAITS = 2 };

/* Adds one trigger, which holds the requests. A failure there goes to a fatal handler, or else to the stream.
 */
int hy_relay_add(hy_stream *stream, int actions, const hy_relayed *requests, int count);
