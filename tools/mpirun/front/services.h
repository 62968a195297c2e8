/* tools/mpirun/front/services.h: starts jobs and keeps published names on behalf of running processes. */
#pragma once
#include "runtime/job/pmi/wire.h"
#include "tools/mpirun/front/front.h"

/* Returns false if the request is none of these. */
bool hy_services_serve(hy_caller caller, const hy_wire_message *request);
/* Answers the caller that spawned this job, if it still waits. Returns whether it did. NULL means success. */
bool hy_services_answer_spawn(hy_run *run, const char *failure);
