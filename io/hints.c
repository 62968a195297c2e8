/* A file's hints. One with a malformed or impossible value is ignored or brought into range. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/file.h"
#include "runtime/object/kinds/info.h"
#include "runtime/object/kinds/memory_kinds.h"

enum {
  LOCAL_CHUNK_BYTES = 512 << 10, /* stays in the cache on its way to the kernel's */
  REMOTE_CHUNK_BYTES = 16 << 20, /* hides a server's latency */
  BLOCK_BYTES = 1 << 20,         /* the usual stripe */
  MOST_BYTES = 1 << 30,
  AGGREGATORS_PER_NODE = 4,
  DEFAULT_PERMISSIONS = 0666,
};

int hy_hints_permissions(const hy_info *given) {
  const char *text = hy_info_find(given, "file_perm");
  if (text == NULL) return DEFAULT_PERMISSIONS;
  char *end = NULL;
  long value = strtol(text, &end, 8);
  return end != text && *end == '\0' && value >= 0 && value <= 0777 ? (int)value : DEFAULT_PERMISSIONS;
}

static int update_number(hy_file *file, const hy_info *given, const char *key, int64_t most, int64_t *value) {
  int64_t asked = hy_info_number(given, key, *value);
  *value = hy_min(asked > 0 ? asked : *value, most);
  return hy_info_set_number(file->hints, key, *value);
}

int hy_hints_update(hy_file *file, const hy_info *given) {
  hy_buffering *buffering = &file->buffering;
  buffering->enabled = hy_info_flag(given, "collective_buffering", buffering->enabled);
  int err = hy_info_set(file->hints, "collective_buffering", buffering->enabled ? "true" : "false");
  if (err == MPI_SUCCESS)
    err = update_number(file, given, "cb_nodes", file->comm->size, &buffering->aggregators);
  if (err == MPI_SUCCESS)
    err = update_number(file, given, "cb_buffer_size", MOST_BYTES, &buffering->chunk_bytes);
  if (err == MPI_SUCCESS)
    err = update_number(file, given, "cb_block_size", MOST_BYTES, &buffering->block_bytes);
  return err;
}

/* The count is exact if ranks were placed node by node, or round-robin. */
static int count_nodes(const hy_comm *comm) {
  int nodes = 1, first = comm->peers[0]->node;
  for (int rank = 1; rank < comm->size; rank++) {
    if (comm->peers[rank]->node == comm->peers[rank - 1]->node) continue;
    if (comm->peers[rank]->node == first) break;
    nodes++;
  }
  return nodes;
}

int hy_hints_create(hy_file *file, const hy_info *given) {
  file->nodes = count_nodes(file->comm);
  file->buffering = (hy_buffering){true, file->nodes * AGGREGATORS_PER_NODE,
                                   file->disk.local ? LOCAL_CHUNK_BYTES : REMOTE_CHUNK_BYTES, BLOCK_BYTES};
  char permissions[8];
  snprintf(permissions, sizeof permissions, "%04o", hy_hints_permissions(given) & 0777);
  int err = hy_info_create(&file->hints);
  if (err == MPI_SUCCESS) err = hy_memory_kinds_inherit(file->hints, file->scope.session, given);
  if (err == MPI_SUCCESS && strlen(file->disk.name) < MPI_MAX_INFO_VAL)
    err = hy_info_set(file->hints, "filename", file->disk.name);
  if (err == MPI_SUCCESS) err = hy_info_set(file->hints, "file_perm", permissions);
  return err == MPI_SUCCESS ? hy_hints_update(file, given) : err;
}

int hy_file_set_info(hy_file *file, const hy_info *info) { return hy_hints_update(file, info); }

int hy_file_get_info(const hy_file *file, hy_info **out) { return hy_info_dup(file->hints, out); }
