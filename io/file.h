/* io/file.h: an open file, as the parts of io/ share it.
 * Ownership: the user's handle and each access hold a reference.
 * Threads:   the caller holds the process lock. */
#pragma once
#include "io/io.h"
#include "io/posix/disk.h"
#include "runtime/base/list.h"
#include "runtime/engine/work.h"
#include "transports/shm/segment.h"

/* A data representation. The two hooks call a user's functions, whose types differ in the _c form. */
typedef struct hy_datarep {
  /* `count` is at most INT_MAX. Both return what the user's function did. */
  int (*convert)(const struct hy_datarep *self, hy_function *function, void *data, hy_type *type,
                 int64_t count, void *in_file, int64_t position);
  int (*measure)(const struct hy_datarep *self, hy_type *type, int64_t *extent);
  hy_function *read, *write, *extent; /* the first two may be NULL */
  void *state;
  char name[MPI_MAX_DATAREP_STRING];
  struct hy_datarep *next;
} hy_datarep;

typedef struct hy_view {
  int64_t displacement;
  hy_type *etype, *filetype; /* references, as the user gave them */
  hy_type *tile;             /* a reference: the filetype as it lies in the file */
  int64_t etype_bytes;       /* in the file */
  const hy_datarep *datarep;
  bool ascending; /* within one tile */
} hy_view;

/* How collective calls aggregate. Rank 0's values count. */
typedef struct hy_buffering {
  int64_t enabled, aggregators, chunk_bytes, block_bytes;
} hy_buffering;

struct hy_file {
  hy_scope scope;
  hy_comm *comm; /* private */
  hy_link link;  /* in hy_open_files */
  hy_disk disk;
  char *path; /* at rank 0: absolute, since the application may change its directory */
  int amode, nodes;
  bool atomic;
  bool holds_progress_thread; /* at rank 0, to serve the shared pointer to other nodes */
  bool entry_unsynced;        /* at rank 0: its directory entry may not be on disk yet */
  int64_t checked_syncs;      /* calls of MPI_File_sync under HALYARD_CHECK */
  hy_info *hints;
  hy_buffering buffering;
  hy_view view;
  int64_t position;    /* the individual pointer, in etypes */
  hy_segment pointer;  /* the shared pointer, mapped on rank 0's node */
  int pending;         /* accesses */
  hy_link collectives; /* accesses, which run one at a time */
  struct hy_io *split;
};
extern hy_link hy_open_files;

/* For a collective call other than a read or a write. It waits for this rank's accesses, which all ranks have
 * begun. Fails if a split collective is open. */
int hy_file_await_accesses(hy_file *file);
/* Makes a system call that blocks, following the HY_PENDING rule: on the work queue, after the file's earlier
 * calls, or at once without `background`. */
int hy_file_call(const hy_file *file, hy_work *work, bool background, hy_completion *done);
/* Fails on all ranks if `err` is a failure on one, or if they pass different values. */
int hy_file_agree(hy_file *file, int err, const char *name, int64_t value);
int hy_file_check_not_sequential(const hy_file *file);

/* hints.c */
int hy_hints_create(hy_file *file, const hy_info *given);
int hy_hints_update(hy_file *file, const hy_info *given);
/* From the file_perm hint. */
int hy_hints_permissions(const hy_info *given);

/* view.c */
void hy_view_reset(hy_view *view);
void hy_view_release(hy_view *view);
/* The file's bytes from etype number `offset` on. */
int hy_view_region(const hy_view *view, int64_t offset, int64_t bytes, hy_region *out);
/* Resolves a seek from the pointer's value `current`. */
int hy_view_seek(hy_file *file, int64_t current, int64_t offset, int whence, int64_t *out);

/* datarep.c */
extern const hy_datarep hy_datarep_native, hy_datarep_external32;
int hy_datarep_find(const char *name, const hy_datarep **out);
bool hy_datarep_converts(const hy_datarep *datarep);
/* Gives a reference to the type as it lies in the file. It borrows `type`. */
int hy_datarep_form(const hy_datarep *datarep, hy_type *type, hy_type **out);
/* Converts the first `bytes` of the data to or from host memory in the file's form. It may block. */
int hy_datarep_convert(const hy_datarep *datarep, const hy_buffer *data, int64_t bytes, const hy_type *form,
                       char *in_file, bool writing);

/* shared.c. The shared pointer counts etypes. */
void hy_shared_start(void);
int64_t hy_shared_add(hy_file *file, int64_t etypes);
/* Collective: gives each rank the start of its share, in rank order. */
int hy_shared_add_ordered(hy_file *file, int64_t etypes, int64_t *start);
/* Collective, once all ranks have stopped using the pointer: rank 0's value and error count. */
int hy_shared_set(hy_file *file, int64_t value, int err);
