/* runtime/object/object.h: what every object behind an MPI handle starts with.
 * A user's handle is the object's address, except for predefined objects, whose handles are fixed by the ABI.
 * Ownership: counted references. The user's handle is one; a pending operation holds its own.
 * Threads:   any thread may count references. The rest needs the lock of the object's worker, or the process
 * lock. */
#pragma once
#include <mpi.h>

#include "runtime/engine/lock.h"

/* The values are unlikely to be found behind a stray pointer. */
typedef enum hy_kind {
  HY_KIND_FREED = 0x48590000,
  HY_KIND_COMM,
  HY_KIND_GROUP,
  HY_KIND_TYPE,
  HY_KIND_OP,
  HY_KIND_INFO,
  HY_KIND_ERRHANDLER,
  HY_KIND_REQUEST,
  HY_KIND_MESSAGE,
  HY_KIND_SESSION,
  HY_KIND_WIN,
  HY_KIND_FILE,
  HY_KIND_STREAM,
} hy_kind;

enum { HY_PREDEFINED_HANDLES = 4096 };
#define HY_ABI_VALUE(handle) ((int)(uintptr_t)(handle))

typedef struct hy_object {
  hy_kind kind;
  int number; /* the ABI value of a predefined object; else 0 until the handle is converted to an integer */
  int64_t references;
  void (*destroy)(struct hy_object *self); /* NULL for an object that is never freed */
} hy_object;

/* Indexed by ABI value. */
extern hy_object *hy_predefined[HY_PREDEFINED_HANDLES];

static inline void hy_object_init(hy_object *object, hy_kind kind, void (*destroy)(hy_object *)) {
  object->kind = kind;
  object->number = 0;
  object->references = 1;
  object->destroy = destroy;
}

/* For messages: "a communicator". */
const char *hy_kind_noun(hy_kind kind);

/* Frees the integer of a converted handle. */
void hy_object_forget_number(hy_object *object);

/* Objects that are never freed are not counted, so threads that share a predefined datatype write nothing to
 * it. */
static inline void hy_object_acquire(hy_object *object) {
  if (object->destroy == NULL) return;
  if (HY_UNLIKELY(hy_thread.locking))
    __atomic_fetch_add(&object->references, 1, __ATOMIC_RELAXED);
  else
    object->references++;
}

/* Only requests and messages lie wholly in their workers. */
static inline void hy_object_destroy(hy_object *object) {
  if (object->kind != HY_KIND_REQUEST && object->kind != HY_KIND_MESSAGE) hy_lock_process();
  if (HY_UNLIKELY(object->number != 0)) hy_object_forget_number(object);
  object->kind = HY_KIND_FREED;
  object->destroy(object);
}

static inline void hy_object_release(hy_object *object) {
  if (object->destroy == NULL) return;
  /* Each subtraction releases its thread's use of the object to the last. */
  if (HY_UNLIKELY(hy_thread.locking) ? __atomic_sub_fetch(&object->references, 1, __ATOMIC_ACQ_REL) == 0
                                     : --object->references == 0)
    hy_object_destroy(object);
}

/* The same two for a request, communicator, window or file whose worker's lock the caller holds. */
static inline void hy_object_acquire_locked(hy_object *object) { object->references++; }
static inline void hy_object_release_locked(hy_object *object) {
  if (--object->references == 0) hy_object_destroy(object);
}

/* Returns NULL for a null handle and for one of another kind. */
static inline void *hy_object_from_handle(const void *handle, hy_kind kind) {
  uintptr_t value = (uintptr_t)handle;
  hy_object *object = value < HY_PREDEFINED_HANDLES ? hy_predefined[value] : (hy_object *)value;
  return object != NULL && object->kind == kind ? object : NULL;
}

static inline void *hy_object_handle(const hy_object *object) {
  bool predefined = object->number > 0 && object->number < HY_PREDEFINED_HANDLES;
  return (void *)(predefined ? (uintptr_t)object->number : (uintptr_t)object);
}

/* Fills hy_predefined[object->number]. */
static inline void hy_object_predefine(hy_object *object) { hy_predefined[object->number] = object; }

/* The integers that stand for handles in Fortran (MPI-5.0 20.4.5). They take the lock themselves. A bad
 * argument gives 0, which is never valid. */
int hy_handle_to_int(const void *handle);
void *hy_handle_from_int(int number);
/* The first integers after the predefined ones, for the Fortran library to read without a call. An entry is a
 * handle, or else zero or odd. */
extern uintptr_t halyard_fortran_handles[HY_PREDEFINED_HANDLES];

/* Whose rules a callback or an attribute follows. MPI-1's Fortran calls keep attributes in default INTEGERs.
 */
typedef enum hy_language { HY_C, HY_FORTRAN, HY_FORTRAN_MPI1 } hy_language;
/* A user's callback, which is cast back before it is called. */
typedef void hy_function(void);

typedef struct hy_errhandler hy_errhandler;
typedef struct hy_session hy_session;
typedef struct hy_info hy_info;

/* An object's cached attributes. Zeroed means none. */
typedef struct hy_attributes {
  struct hy_attribute *newest;
} hy_attributes;

/* What communicators, windows, files and sessions start with: an object that errors are raised on. */
typedef struct hy_scope {
  hy_object object;
  hy_worker *worker;
  hy_errhandler *errhandler; /* a reference */
  hy_session *session;       /* a reference; NULL in the world model */
  hy_attributes attributes;
  char name[MPI_MAX_OBJECT_NAME];
} hy_scope;
