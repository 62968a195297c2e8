/* tools/mpirun/front/events.h: what the front does about the requests, output and exits of ranks. */
#pragma once
#include "tools/mpirun/front/front.h"

void hy_events_handle(hy_run *run, const hy_frame *frame);
