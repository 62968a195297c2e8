#include "runtime/diagnosis/stall.h"
#include "runtime/p2p/calls/p2p.h"

hy_message hy_message_no_proc = {.object = {HY_KIND_MESSAGE, (int)(uintptr_t)MPI_MESSAGE_NO_PROC, 1, NULL}};

/* Only the handle ends here. The message lives on until it is delivered. */
static void close_handle(hy_object *object) { hy_object_release(&((hy_message *)object)->scope->object); }

static hy_message *look(int source, int tag, const hy_comm *comm, bool waiting, bool taking) {
  hy_envelope pattern = hy_envelope_of(comm, source, tag);
  hy_stall about = {NULL, HY_STALL_RECEIVE, comm, source, tag, NULL};
  hy_message *found = NULL;
  if (waiting) {
    HY_WAIT_ABOUT(&about, (found = hy_message_find(pattern, taking)) != NULL);
    return found;
  }
  found = hy_message_find(pattern, taking);
  return found == NULL && hy_progress_test(&about) ? hy_message_find(pattern, taking) : found;
}

int hy_probe(int source, int tag, hy_comm *comm, int *flag, hy_message **message, MPI_Status *status) {
  hy_message *found =
      source == MPI_PROC_NULL ? &hy_message_no_proc : look(source, tag, comm, flag == NULL, message != NULL);
  if (flag != NULL) *flag = found != NULL;
  if (message != NULL) *message = found;
  if (found == NULL) return MPI_SUCCESS;
  if (found == &hy_message_no_proc) {
    hy_status_write(&HY_STATUS_NO_PROCESS, status);
    return MPI_SUCCESS;
  }
  const hy_header *header = &found->header;
  hy_status_write(
      &(hy_status){header->envelope.source, header->envelope.tag, MPI_SUCCESS, false, header->bytes}, status);
  if (message != NULL) {
    hy_message_set_aside(found);
    hy_object_init(&found->object, HY_KIND_MESSAGE, close_handle);
    found->scope = &comm->scope;
    hy_object_acquire(&comm->scope.object);
  }
  return MPI_SUCCESS;
}
