/* The address space. A device address is only a number in a zone that faults on the CPU; its range says
 * where the bytes are kept. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "tests/standin/cuda/driver.h"

range_table ranges, reservations;

/* Room for this process's memory and for mappings of its peers'. */
static size_t zone_bytes(void) {
  return hy_max((int64_t)host.memory_bytes, (int64_t)16 << 30) * hy_min(hy_max(host.count, 4), 8);
}

/* The first row that ends after the address. */
static size_t search(const range_table *table, uintptr_t address) {
  size_t low = 0, high = table->count;
  while (low < high) {
    size_t middle = (low + high) / 2;
    if (table->rows[middle].start + table->rows[middle].bytes <= address)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

bool range_overlaps(const range_table *table, uintptr_t start, size_t bytes) {
  size_t index = search(table, start);
  return index < table->count && table->rows[index].start < start + bytes;
}

range *range_find(const range_table *table, uintptr_t address) {
  size_t index = search(table, address);
  return index < table->count && table->rows[index].start <= address ? &table->rows[index] : NULL;
}

uintptr_t range_place(range_table *table, size_t bytes, size_t alignment) {
  if (table->zone == 0) {
    void *zone = mmap(NULL, zone_bytes(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (zone == MAP_FAILED) report("cannot reserve device addresses");
    table->zone = (uintptr_t)zone;
  }
  uintptr_t start = hy_round_up(table->zone, alignment);
  for (size_t i = search(table, start); i < table->count && table->rows[i].start < start + bytes; i++)
    start = hy_round_up(table->rows[i].start + table->rows[i].bytes, alignment);
  if (start + bytes > table->zone + zone_bytes()) report("out of device addresses");
  return start;
}

range *range_add(range_table *table, range row) {
  static uint64_t last_id;
  if (table->count == table->capacity) {
    table->capacity = 2 * table->capacity + 16;
    range *grown = realloc(table->rows, table->capacity * sizeof(range));
    if (grown == NULL) report("out of host memory");
    table->rows = grown;
  }
  size_t index = search(table, row.start);
  memmove(&table->rows[index + 1], &table->rows[index], (table->count++ - index) * sizeof(range));
  row.id = ++last_id;
  table->rows[index] = row;
  return &table->rows[index];
}

void range_remove(range_table *table, range *row) {
  memmove(row, row + 1, (--table->count - (row - table->rows)) * sizeof(range));
}

static bool in_zone(const range_table *table, uintptr_t address) {
  return table->zone != 0 && address - table->zone < zone_bytes();
}

bool range_pageable(uintptr_t address) {
  return !in_zone(&ranges, address) && !in_zone(&reservations, address) &&
         range_find(&ranges, address) == NULL;
}

bool range_whole(uintptr_t address, size_t bytes) {
  const range *row = range_find(&ranges, address);
  if (row == NULL) return address != 0 && range_pageable(address);
  while (row != NULL && address + bytes > row->start + row->bytes)
    row = row->kind == MAPPED ? range_find(&ranges, row->start + row->bytes) : NULL;
  return row != NULL;
}

static char *storage_in(const range *row, uintptr_t address, size_t *bytes) {
  *bytes = hy_min(*bytes, row->start + row->bytes - address);
  return row->storage + (address - row->start);
}

char *range_storage(uintptr_t address, size_t *bytes) {
  const range *row = range_find(&ranges, address);
  if (row != NULL) return storage_in(row, address, bytes);
  if (!range_pageable(address)) report("a copy touched %p, which is no longer mapped", (void *)address);
  return (char *)address;
}

const range *range_for_kernel(uintptr_t address) {
  const range *row = range_find(&ranges, address);
  if (row == NULL)
    report("the GPU touched %p, which is %s", (void *)address,
           range_pageable(address) ? "pageable host memory" : "not mapped");
  if (!(row->access >> running_context->device & 1))
    report("device %d touched %p on device %d without access", running_context->device, (void *)address,
           row->device);
  return row;
}

void *standin_reach(const void *address, size_t *bytes) {
  return storage_in(range_for_kernel((uintptr_t)address), (uintptr_t)address, bytes);
}

bool range_is_remote(const range *row) {
  bool on_host = row == NULL || row->kind == PINNED || row->kind == REGISTERED;
  return !on_host && (row->home != NULL ? row->home : gpu_at(row->device)) != gpu_at(running_context->device);
}

void *standin_device_storage(const void *address, size_t bytes) {
  CALL(0);
  const range *row = range_find(&ranges, (uintptr_t)address);
  if (refusal || row == NULL || row->storage == (char *)row->start) return NULL;
  size_t together = bytes;
  char *storage = storage_in(row, (uintptr_t)address, &together);
  if (together < bytes) report("UCX's use of memory that spans several cuMemMap chunks is not modelled");
  return storage;
}
