#include "runtime/object/check.h"

#define KIND(kind) [HY_KIND_##kind - HY_KIND_FREED]
static const struct {
  const char *noun, *null_name;
  const void *null_handle;
} kinds[] = {
    KIND(COMM) = {"a communicator", "MPI_COMM_NULL", MPI_COMM_NULL},
    KIND(GROUP) = {"a group", "MPI_GROUP_NULL", MPI_GROUP_NULL},
    KIND(TYPE) = {"a datatype", "MPI_DATATYPE_NULL", MPI_DATATYPE_NULL},
    KIND(OP) = {"an operation", "MPI_OP_NULL", MPI_OP_NULL},
    KIND(INFO) = {"an info object", "MPI_INFO_NULL", MPI_INFO_NULL},
    KIND(ERRHANDLER) = {"an error handler", "MPI_ERRHANDLER_NULL", MPI_ERRHANDLER_NULL},
    KIND(REQUEST) = {"a request", "MPI_REQUEST_NULL", MPI_REQUEST_NULL},
    KIND(MESSAGE) = {"a message", "MPI_MESSAGE_NULL", MPI_MESSAGE_NULL},
    KIND(SESSION) = {"a session", "MPI_SESSION_NULL", MPI_SESSION_NULL},
    KIND(WIN) = {"a window", "MPI_WIN_NULL", MPI_WIN_NULL},
    KIND(FILE) = {"a file", "MPI_FILE_NULL", MPI_FILE_NULL},
};

const char *hy_kind_noun(hy_kind kind) { return kinds[kind - HY_KIND_FREED].noun; }

void hy_explain_inactive(void) {
  hy_error_record(MPI_ERR_OTHER, "%s",
                  hy_peers.self == NULL ? "MPI is not initialised: call MPI_Init or MPI_Session_init first"
                                        : "MPI has already been finalised");
}

void hy_explain_handle(const char *name, const void *handle, hy_kind kind, int error_class) {
  uintptr_t value = (uintptr_t)handle;
  const hy_object *object = value < HY_PREDEFINED_HANDLES ? hy_predefined[value] : handle;
  hy_kind found = object != NULL ? object->kind : 0;
  if (handle == kinds[kind - HY_KIND_FREED].null_handle) {
    hy_error_record(error_class, "%s is %s", name, kinds[kind - HY_KIND_FREED].null_name);
  } else if (kind == HY_KIND_COMM && (handle == MPI_COMM_WORLD || handle == MPI_COMM_SELF)) {
    hy_error_record(error_class, "%s is MPI_COMM_%s, which exists only between MPI_Init and MPI_Finalize",
                    name, handle == MPI_COMM_WORLD ? "WORLD" : "SELF");
  } else if (found == HY_KIND_FREED) {
    hy_error_record(error_class, "%s is %#" PRIxPTR ", which has been freed", name, value);
  } else if (found > HY_KIND_FREED && found <= HY_KIND_FILE) {
    hy_error_record(error_class, "%s is %s, not %s", name, hy_kind_noun(found), hy_kind_noun(kind));
  } else {
    hy_error_record(error_class, "%s is %#" PRIxPTR ", which is not %s", name, value, hy_kind_noun(kind));
  }
}

void hy_explain_rank(const char *name, int rank, int size, int error_class) {
  hy_error_record(error_class, "%s is %d, but the ranks are 0 to %d", name, rank, size - 1);
}
