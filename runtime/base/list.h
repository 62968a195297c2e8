/* runtime/base/list.h: an intrusive circular list. The head is a link that belongs to no element. */
#pragma once
#include "runtime/base/compiler.h"

typedef struct hy_link {
  struct hy_link *next, *prev;
} hy_link;

#define HY_LIST_INIT(head) \
  { &(head), &(head) }

/* The body may remove `link`, and no other element. */
#define HY_LIST_EACH(link, head)                                                \
  for (hy_link *link = (head)->next, *link##_next = link->next; link != (head); \
       link = link##_next, link##_next = link->next)

static inline void hy_list_init(hy_link *head) { head->next = head->prev = head; }
static inline bool hy_list_empty(const hy_link *head) { return head->next == head; }

static inline void hy_list_append(hy_link *head, hy_link *link) {
  link->next = head;
  link->prev = head->prev;
  head->prev->next = link;
  head->prev = link;
}

static inline void hy_list_remove(hy_link *link) {
  link->prev->next = link->next;
  link->next->prev = link->prev;
}
