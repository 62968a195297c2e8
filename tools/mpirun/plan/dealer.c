#include "tools/mpirun/plan/dealer.h"

void hy_dealer_add(hy_arena *arena, hy_dealer *dealer, int index, const char *name, int slots, int most) {
  if (index == dealer->count) {
    dealer->hosts = hy_arena_grow(arena, dealer->hosts, dealer->count++, sizeof *dealer->hosts);
    dealer->hosts[index].name = name;
  }
  hy_dealt_host *host = &dealer->hosts[index];
  host->slots += slots;
  host->room = most > 0 ? (int)hy_min((int64_t)host->room + most, INT32_MAX) : INT32_MAX;
  dealer->slots += slots;
}

/* Hosts at their limit are dropped, so that later rounds do not look at them. */
static void begin_round(hy_dealer *dealer) {
  int kept = 0;
  for (int i = 0; i < dealer->count; i++) {
    hy_dealt_host host = dealer->hosts[i];
    if (host.room == 0) continue;
    host.left = (int)hy_min(host.slots, host.room);
    host.next = kept + 1;
    dealer->left += host.left;
    dealer->hosts[kept++] = host;
  }
  dealer->count = kept;
  dealer->before = kept - 1;
  dealer->begun = true;
  if (kept > 0) dealer->hosts[kept - 1].next = 0;
}

const char *hy_dealer_next(hy_dealer *dealer) {
  if (dealer->left == 0) begin_round(dealer);
  if (dealer->left == 0) return NULL;
  int index = dealer->hosts[dealer->before].next;
  hy_dealt_host *host = &dealer->hosts[index];
  dealer->left--;
  host->room--;
  if (--host->left == 0) {
    dealer->hosts[dealer->before].next = host->next;
    dealer->taken = 0;
  } else if (++dealer->taken == dealer->turn) {
    dealer->before = index;
    dealer->taken = 0;
  }
  return host->name;
}
