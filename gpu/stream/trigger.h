/* gpu/stream/trigger.h: triggers in the program's CUDA streams. At each, the GPU stores to a flag in pinned
 * memory, which the engine polls, and may then wait on that flag. These are entries of hy_device, which
 * runtime/memory/device.h describes. */
#pragma once
#include "gpu/gpu.h"

int hy_user_stream_create(void *handle, hy_user_stream **out);
void hy_user_stream_release(hy_user_stream *stream);
bool hy_user_streams_exist(void);
int hy_trigger_add(hy_user_stream *stream, hy_trigger *trigger);
void hy_triggers_stop(void);
