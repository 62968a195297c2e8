#include "gpu/memory/allocation.h"

#include <stdlib.h>

#include "gpu/driver.h"
#include "gpu/ipc/ipc.h"
#include "gpu/memory/cpu_access.h"
#include "runtime/base/system/clock.h"

/* A check is one pointer query, so a round takes some microseconds. */
enum { CHECK_EVERY_NS = 2 * 1000 * 1000, CHECKS_PER_ROUND = 32 };

static hy_ranges tree;
static hy_link records = HY_LIST_INIT(records);
static int64_t record_count, next_round_ns;

static bool poll_records(hy_poller *self);
static hy_poller poller = {.poll = poll_records};

static void forget(hy_allocation *freed) {
  if (freed->key != NULL) hy_ipc_announce_freed(freed->key);
  hy_gpu_unmap_from_cpu(freed);
  hy_ranges_remove(&tree, &freed->range);
  hy_list_remove(&freed->link);
  record_count--;
  free(freed->key);
  free(freed);
}

static bool is_alive(const hy_allocation *record) {
  CUpointer_attribute asked = CU_POINTER_ATTRIBUTE_BUFFER_ID;
  unsigned long long id = 0;
  return hy_cuda.cuPointerGetAttributes(1, &asked, (void *[]){&id}, (CUdeviceptr)record->range.start) ==
             CUDA_SUCCESS &&
         id == record->buffer_id;
}

static void check_some(void) {
  for (int64_t left = hy_min(record_count, CHECKS_PER_ROUND); left > 0; left--) {
    hy_allocation *record = HY_CONTAINER(records.next, hy_allocation, link);
    hy_list_remove(&record->link);
    hy_list_append(&records, &record->link);
    if (!is_alive(record)) forget(record);
  }
  next_round_ns = hy_clock_ns() + CHECK_EVERY_NS;
}

static bool poll_records(hy_poller *self) {
  if (hy_clock_ns() >= next_round_ns) check_some();
  if (record_count == 0) hy_poller_remove(self);
  return false;
}

/* A new allocation often follows a free, and any record at its addresses is certainly out of date. */
static HY_COLD hy_allocation *add_record(hy_allocation found) {
  for (hy_allocation *old; (old = hy_ranges_overlap(&tree, found.range.start, found.range.end - 1)) != NULL;)
    forget(old);
  check_some();
  hy_allocation *record = hy_allocate_or_abort(sizeof *record);
  *record = found;
  hy_ranges_insert(&tree, &record->range, found.range.start, found.range.end);
  hy_list_append(&records, &record->link);
  record_count++;
  hy_poller_add(&poller);
  return record;
}

hy_allocation *hy_allocation_of(const void *address) {
  static CUpointer_attribute asked[] = {CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
                                        CU_POINTER_ATTRIBUTE_BUFFER_ID, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                                        CU_POINTER_ATTRIBUTE_RANGE_SIZE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
  unsigned capable = 0;
  unsigned long long id = 0;
  CUdeviceptr base = 0;
  size_t bytes = 0;
  int device = 0;
  void *answers[] = {&capable, &id, &base, &bytes, &device};
  if (hy_cuda.cuPointerGetAttributes(HY_LENGTH(asked), asked, answers, (CUdeviceptr)address) !=
          CUDA_SUCCESS ||
      !capable)
    return NULL;
  hy_allocation *record = hy_ranges_find(&tree, (intptr_t)address);
  if (record != NULL && record->buffer_id == id) return record;
  return add_record((hy_allocation){
      {.start = (int64_t)base, .end = (int64_t)(base + bytes)}, .buffer_id = id, .device = device});
}
