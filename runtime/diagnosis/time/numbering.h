/* runtime/diagnosis/time/numbering.h: numbers hashes from 0, in the order in which they are first seen, in a
 * table of fixed size. Ownership: the table lasts as long as the process. */
#pragma once
#include "runtime/base/error.h"

typedef struct hy_numbering {
  int count, slot_count;
  struct hy_numbering_slot {
    uint64_t key;
    int number_after; /* 0 in a free slot */
  } * slots;
} hy_numbering;

static inline void hy_numbering_init(hy_numbering *self, int capacity) {
  *self = (hy_numbering){0, 2 * capacity, hy_allocate_or_abort(2 * (size_t)capacity * sizeof *self->slots)};
}

/* Returns -1 for a new key if `limit` keys have numbers. That must not exceed the capacity. */
static inline int hy_numbering_find(hy_numbering *self, uint64_t key, int limit) {
  struct hy_numbering_slot *slot = &self->slots[key % self->slot_count];
  while (slot->number_after != 0 && slot->key != key)
    slot = slot + 1 < self->slots + self->slot_count ? slot + 1 : self->slots;
  if (slot->number_after == 0 && self->count < limit) *slot = (struct hy_numbering_slot){key, ++self->count};
  return slot->number_after - 1;
}
