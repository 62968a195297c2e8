#include "transports/ucx/connect/liveness.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/base/error.h"
#include "runtime/base/settings.h"
#include "runtime/base/system/clock.h"
#include "runtime/diagnosis/stall.h"
#include "runtime/job/job.h"
#include "transports/ip/choice.h"
#include "transports/ucx/worker.h"

enum { STEP_NS = 50 * 1000 * 1000, ROUND_NS = 1000 * 1000 * 1000 };

static void name_interfaces(const hy_ucx_route *route, hy_bytes *text) {
  hy_interfaces chosen;
  hy_choice_interfaces(&chosen);
  for (int i = 0; i < chosen.count; i++)
    if (hy_interface_is_beside(&chosen.entries[i], route->address))
      chosen = (hy_interfaces){1, {chosen.entries[i]}};
  for (int i = 0; i < chosen.count; i++)
    hy_bytes_format(text, "%s%s", i == 0 ? "interface " : " or ", chosen.entries[i].name);
}

static __attribute__((noreturn)) void report(const hy_ucx_route *route, const char *cause) {
  char own[HOST_NAME_MAX + 1] = "";
  gethostname(own, sizeof own);
  const char *devices = getenv(HY_CHOICE_VARIABLE);
  hy_bytes text = {0};
  hy_bytes_format(&text, "cannot reach rank %d%s on %s", route->peer->world_rank,
                  route->peer->job != hy_job.id ? " of a connected job" : "",
                  route->host != NULL ? route->host : "an unknown host");
  if (route->port != 0) {
    hy_bytes_format(&text, " (");
    hy_ip_format(route->address, &text);
    hy_bytes_format(&text, ") from %s through ", own);
    name_interfaces(route, &text);
  } else {
    hy_bytes_format(&text, " from %s through %s", own, devices != NULL ? devices : "any device of UCX");
  }
  hy_fatal("%s: %s. " HY_CHOICE_VARIABLE " chooses the interface.", hy_bytes_front(&text), cause);
}

void hy_ucx_route_fail(const hy_ucx_route *route, int err) {
  char cause[MPI_MAX_ERROR_STRING];
  hy_error_cause(err, cause, sizeof cause);
  hy_job_suspect_loss();
  report(route, cause);
}

static __attribute__((noreturn)) void report_silence(const hy_ucx_route *route) {
  hy_bytes cause = {0};
  hy_bytes_format(&cause, "the network has given no answer for %" PRId64 " s (HALYARD_NETWORK_TIMEOUT)",
                  hy_settings.network_timeout);
  report(route, hy_bytes_front(&cause));
}

static void start_probe(const hy_ucx_route *route, hy_dial *dial) {
  hy_dial_start(dial, &(hy_contact){route->port, 1, {route->address}}, hy_dial_patience_ns());
}

/* The peer's addresses that UCX may use: those in the subnets of the chosen interfaces, or else its best. */
static hy_contact addresses_in_use(const hy_contact *all) {
  hy_interfaces chosen;
  hy_choice_interfaces(&chosen);
  hy_contact used = {.port = all->port}, own = hy_interfaces_contact(&chosen), others = used;
  for (int i = 0; i < all->count; i++) {
    if (hy_contact_has(&own, all->addresses[i])) continue;
    hy_contact_add(&others, all->addresses[i]);
    for (int j = 0; j < chosen.count; j++)
      if (hy_interface_is_beside(&chosen.entries[j], all->addresses[i]))
        hy_contact_add(&used, all->addresses[i]);
  }
  if (used.count == 0) hy_contact_add(&used, others.count > 0 ? others.addresses[0] : all->addresses[0]);
  return used;
}

void hy_ucx_route_open(hy_ucx_monitor *monitor, hy_ucx_route *route, const hy_ucx_address *address) {
  size_t host_bytes = strlen(address->host) + 1;
  route->host = memcpy(hy_allocate_or_abort(host_bytes), address->host, host_bytes);
  /* Where messages take another network than the probes would, those prove nothing. */
  if (address->contact.count == 0 || !(hy_ucx.over_tcp || address->over_tcp || hy_ucx.probes_cover_rdma))
    return;
  hy_contact used = addresses_in_use(&address->contact);
  route->port = used.port;
  for (int i = used.count - 1; i >= 0; i--) {
    route->address = used.addresses[i];
    hy_dial dial;
    start_probe(route, &dial);
    hy_dial_wait(&dial);
    hy_dial_stop(&dial);
    if (dial.error == ETIMEDOUT) report_silence(route);
    route->listened = dial.error == 0;
  }
  hy_list_append(&monitor->routes, &route->link);
}

/* Returns the probe of the route's host, or else a free one, or NULL. */
static struct hy_ucx_probe *probe_for(hy_ucx_monitor *monitor, const hy_ucx_route *route) {
  struct hy_ucx_probe *unused = NULL;
  for (struct hy_ucx_probe *probe = monitor->probes; probe < monitor->probes + HY_UCX_PROBES; probe++) {
    if (probe->route == NULL)
      unused = probe;
    else if (hy_ip_equal(probe->route->address, route->address))
      return probe;
  }
  return unused;
}

static void move_to_end(hy_link *list, hy_link *link) {
  hy_list_remove(link);
  hy_list_append(list, link);
}

/* Routes whose hosts were heard from or are being probed go to the end, and the probed routes themselves
 * last. So every silent host gets its turn, and every peer on it. */
static void start_round(hy_ucx_monitor *monitor) {
  hy_link served = HY_LIST_INIT(served);
  HY_LIST_EACH (link, &monitor->routes) {
    hy_ucx_route *route = HY_CONTAINER(link, hy_ucx_route, link);
    if (!route->heard && hy_ucx_is_needed(route->peer)) {
      struct hy_ucx_probe *probe = probe_for(monitor, route);
      if (probe == NULL) continue;
      if (probe->route == NULL) start_probe(probe->route = route, &probe->dial);
    }
    route->heard = false;
    move_to_end(&served, link);
  }
  HY_LIST_EACH (link, &served) move_to_end(&monitor->routes, link);
  for (int i = 0; i < HY_UCX_PROBES; i++)
    if (monitor->probes[i].route != NULL) move_to_end(&monitor->routes, &monitor->probes[i].route->link);
}

static void end_probe(struct hy_ucx_probe *probe) {
  hy_dial_stop(&probe->dial);
  probe->route = NULL;
}

/* A refusal shows that the network works. In this job, the launcher judges the peer's exit. For other jobs,
 * it saves waiting until an RDMA device gives the connection up. */
void hy_ucx_monitor_step(hy_ucx_monitor *monitor) {
  if (hy_list_empty(&monitor->routes)) return;
  int64_t now = hy_clock_ns();
  if (now < monitor->next_step_ns) return;
  monitor->next_step_ns = now + STEP_NS;
  hy_stall_silent_host = NULL;
  for (struct hy_ucx_probe *probe = monitor->probes; probe < monitor->probes + HY_UCX_PROBES; probe++) {
    if (probe->route == NULL) continue;
    bool in_doubt = !probe->route->heard && hy_ucx_is_needed(probe->route->peer);
    if (in_doubt && !hy_dial_step(&probe->dial)) {
      if (probe->dial.attempts > 1) hy_stall_silent_host = probe->route->host;
      continue;
    }
    if (in_doubt && probe->dial.error == ETIMEDOUT) report_silence(probe->route);
    if (in_doubt && probe->dial.error == ECONNREFUSED && probe->route->listened)
      hy_ucx_foreign_note_exit(probe->route->peer);
    end_probe(probe);
  }
  if (now < monitor->next_round_ns) return;
  monitor->next_round_ns = now + ROUND_NS;
  start_round(monitor);
}

void hy_ucx_monitor_stop(hy_ucx_monitor *monitor) {
  for (int i = 0; i < HY_UCX_PROBES; i++)
    if (monitor->probes[i].route != NULL) end_probe(&monitor->probes[i]);
  hy_list_init(&monitor->routes);
  hy_stall_silent_host = NULL;
}
