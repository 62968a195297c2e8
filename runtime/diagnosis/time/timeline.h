/* runtime/diagnosis/time/timeline.h: one rank's events for HALYARD_TRACE, in a ring that keeps the latest.
 * Threads: the caller holds the process lock, except for hy_timeline_control. */
#pragma once
#include "runtime/job/bytes.h"

/* From the start to the finish. Events may be added only while it is set. */
extern bool hy_timeline_is_kept;

void hy_timeline_start(void);
/* MPI_Pcontrol: level 0 pauses the recording, and any other resumes it. */
int hy_timeline_control(int level);

/* `site` is the profile's number, and `path` a hy_path_id. A run of `idle` calls from one site is one event.
 */
void hy_timeline_add_call(int site, int64_t began_ns, int64_t ended_ns, int64_t bytes, int path, bool idle);
void hy_timeline_add_message(bool sent, uint64_t context, int world_rank, int tag, int64_t bytes,
                             bool in_call);

/* A stream's line in the timeline. */
typedef struct hy_gpu_track {
  int device;
  const char *purpose;
  int number; /* 0 before its first event */
  int64_t busy_since_ns;
} hy_gpu_track;
/* An idle stream has been given work. */
void hy_timeline_begin_gpu_work(hy_gpu_track *track);
/* Its oldest work has ended, and so the next begins, if it has any. */
void hy_timeline_end_gpu_work(hy_gpu_track *track);

typedef enum hy_event_kind { HY_EVENT_CALL, HY_EVENT_SEND, HY_EVENT_RECEIVE, HY_EVENT_GPU } hy_event_kind;

typedef struct hy_event {
  int64_t began_ns, ended_ns, bytes;
  union {
    struct {
      int64_t repeats;
      int32_t site, path;
    } call;
    struct {
      uint64_t id; /* the same at both ends */
      int32_t peer, tag;
    } message;
  };
  uint16_t track; /* from 1 */
  uint8_t kind;
  bool in_call; /* for a message */
} hy_event;

/* Ends the recording, and appends to a record of bytes.h: the number of tracks and their names, the numbers
 * of events that were dropped and kept, and those hy_events, oldest first. */
void hy_timeline_finish(hy_bytes *record);
