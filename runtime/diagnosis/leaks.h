/* runtime/diagnosis/leaks.h: finds the handles that a program has not freed, under HALYARD_CHECK.
 * Threads: the caller holds the process lock. */
#pragma once
#include "runtime/base/settings.h"
#include "runtime/object/object.h"

HY_COLD void hy_leaks_track(hy_object *object);

/* For each request, datatype, communicator and window that a call gives to the user. It may be NULL. */
static inline void hy_leaks_note(void *object) {
  if (HY_UNLIKELY(hy_settings.check != 0) && object != NULL) hy_leaks_track((hy_object *)object);
}

/* Warns of those that are left, with where each was made. */
void hy_leaks_report(void);
