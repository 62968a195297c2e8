/* In a job on several hosts, the first rank of each host listens and publishes its addresses. Rank 0 takes
 * its interfaces best first, until it finds one through which all hosts answer, and tells each host which of
 * its addresses that was. */
#include "transports/ip/choice.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/base/error.h"
#include "runtime/job/job.h"
#include "transports/ip/dial.h"

#define CONTACT_KEY "ip"
#define VERDICT_KEY "ip-of-%d"

enum {
  PATIENCE_NS = 1200 * 1000 * 1000, /* long enough for ARP to repeat a lost request */
  MOST_HOSTS_DIALLED = 256,         /* each takes one of the kernel's 1,024 neighbour entries */
};

static hy_interfaces chosen;
static bool settled;

/* UCX_TCP_PORT_RANGE is how a site fits UCX through its firewall. */
bool hy_choice_may_probe(void) { return getenv("UCX_TCP_PORT_RANGE") == NULL; }

/* UCX uses one address of each interface that it is given. */
static void keep_one_family(hy_interfaces *list) {
  const char *families = getenv("UCX_TCP_AF_PRIO");
  bool prefers_v4 = families == NULL || strncmp(families, "inet6", strlen("inet6")) != 0;
  hy_interfaces all = *list;
  list->count = 0;
  for (int i = 0; i < all.count; i++) {
    bool kept = true;
    for (int j = 0; j < all.count && hy_ip_is_v4(all.entries[i].address) != prefers_v4; j++)
      kept &= j == i || strcmp(all.entries[j].name, all.entries[i].name) != 0;
    if (kept) list->entries[list->count++] = all.entries[i];
  }
}

void hy_choice_interfaces(hy_interfaces *out) {
  if (settled) {
    *out = chosen;
    return;
  }
  const char *names = getenv(HY_CHOICE_VARIABLE);
  hy_interfaces_list(names, out);
  if (names != NULL) keep_one_family(out);
}

void hy_choice_suggest(hy_ip own_address) {
  if (settled || getenv(HY_CHOICE_VARIABLE) != NULL) return;
  hy_interfaces all;
  hy_choice_interfaces(&all);
  /* A host may send from a further address in the interface's subnet. */
  for (int exact = 1; exact >= 0; exact--)
    for (int i = 0; i < all.count && !settled; i++) {
      settled = exact ? hy_ip_equal(all.entries[i].address, own_address)
                      : hy_interface_is_beside(&all.entries[i], own_address);
      if (settled) chosen = (hy_interfaces){1, {all.entries[i]}};
    }
}

static void settle_on_best(int most) {
  if (settled) return;
  hy_choice_interfaces(&chosen);
  if (getenv(HY_CHOICE_VARIABLE) == NULL) chosen.count = (int)hy_min(chosen.count, most);
  keep_one_family(&chosen);
  settled = true;
}

void hy_choice_settle(void) { settle_on_best(1); }

/* What rank 0 knows of the other hosts. A parent job comes last. */
typedef struct survey {
  int count;
  hy_contact *contacts;
  hy_ip *answers; /* for each contact, the address to use */
} survey;

static bool has_routes(const hy_interface *interface, const survey *hosts, bool *ambiguous) {
  for (int i = 0; i < hosts->count; i++) {
    hy_contact routes = hy_interface_routes(interface, &hosts->contacts[i]);
    if (routes.count == 0) return false;
    hosts->answers[i] = routes.addresses[0];
    *ambiguous |= routes.count > 1;
  }
  return true;
}

static bool all_answer(const hy_interface *interface, const survey *hosts) {
  int stride = (hosts->count + MOST_HOSTS_DIALLED - 1) / MOST_HOSTS_DIALLED;
  for (int i = hosts->count - 1; i >= 0; i -= stride) {
    hy_contact routes = hy_interface_routes(interface, &hosts->contacts[i]);
    if (routes.count == 0) return false;
    hy_dial dial;
    hy_dial_start(&dial, &routes, PATIENCE_NS);
    hy_dial_wait(&dial);
    hy_dial_stop(&dial);
    if (dial.error != 0) return false;
    hosts->answers[i] = routes.addresses[dial.index];
  }
  return true;
}

/* Returns NULL if no interface joins all hosts. The last one with routes to them all needs no trial: if it is
 * broken too, the first message will say so. */
static const hy_interface *find_network(const hy_interfaces *own, const survey *hosts) {
  bool ambiguous = false;
  int last = own->count - 1;
  while (last >= 0 && !has_routes(&own->entries[last], hosts, &ambiguous)) last--;
  for (int i = 0; i <= last; i++) {
    ambiguous = false;
    if (!has_routes(&own->entries[i], hosts, &ambiguous)) continue;
    if ((i == last && !ambiguous) || all_answer(&own->entries[i], hosts) || i == last)
      return &own->entries[i];
  }
  return NULL;
}

static int read_contacts(survey *hosts) {
  for (int rank = 1; rank < hy_job.size; rank++) {
    if (hy_job.hosts[rank] != hosts->count + 1) continue;
    void *contact = NULL;
    size_t bytes = 0;
    int err = hy_job_get(rank, CONTACT_KEY, &contact, &bytes);
    if (err != MPI_SUCCESS) return err;
    memcpy(&hosts->contacts[hosts->count++], contact, hy_min((int64_t)bytes, sizeof(hy_contact)));
    free(contact);
  }
  hosts->count += hy_contact_parse(hy_job_asked(HY_PARENT_CONTACT_KEY), &hosts->contacts[hosts->count]);
  return MPI_SUCCESS;
}

static int publish_verdicts(const hy_interfaces *own, int host_count) {
  survey hosts = {.contacts = hy_allocate_or_abort(host_count * sizeof(hy_contact)),
                  .answers = hy_allocate_or_abort(host_count * sizeof(hy_ip))};
  const hy_interface *found = NULL;
  bool ours = getenv(HY_CHOICE_VARIABLE) == NULL && hy_choice_may_probe();
  int err = ours ? read_contacts(&hosts) : MPI_SUCCESS;
  if (ours && err == MPI_SUCCESS) found = find_network(own, &hosts);
  for (int host = 0; host < host_count && err == MPI_SUCCESS; host++) {
    char key[32];
    snprintf(key, sizeof key, VERDICT_KEY, host);
    hy_ip address = found == NULL ? in6addr_any : host == 0 ? found->address : hosts.answers[host - 1];
    err = hy_job_put_for_start(key, &address, sizeof address);
  }
  free(hosts.contacts);
  free(hosts.answers);
  return err;
}

/* Without a verdict UCX gets every interface, which serves hosts that are joined in pairs. */
static int follow_verdict(void) {
  char key[32];
  snprintf(key, sizeof key, VERDICT_KEY, hy_job.hosts[hy_job.rank]);
  void *address = NULL;
  size_t bytes = 0;
  int err = hy_job_get(0, key, &address, &bytes);
  if (err != MPI_SUCCESS) return err;
  if (bytes == sizeof(hy_ip)) hy_choice_suggest(*(hy_ip *)address);
  free(address);
  settle_on_best(HY_CONTACT_ADDRESSES);
  return MPI_SUCCESS;
}

static bool is_first_of_host(void) {
  for (int rank = 0; rank < hy_job.rank; rank++)
    if (hy_job.hosts[rank] == hy_job.hosts[hy_job.rank]) return false;
  return true;
}

int hy_choice_agree(int host_count) {
  hy_interfaces own;
  hy_choice_interfaces(&own);
  int err = MPI_SUCCESS, listener = -1;
  if (hy_job.rank > 0 && is_first_of_host()) {
    hy_contact contact = hy_interfaces_contact(&own);
    listener = hy_listen(&contact);
    err = listener < 0 ? hy_fail(MPI_ERR_OTHER, "cannot open a TCP port: %m")
                       : hy_job_put_for_start(CONTACT_KEY, &contact, hy_contact_bytes(&contact));
  }
  if (err == MPI_SUCCESS) err = hy_job_fence(NULL);
  if (err == MPI_SUCCESS && hy_job.rank == 0) err = publish_verdicts(&own, host_count);
  if (err == MPI_SUCCESS) err = hy_job_fence(NULL);
  if (listener >= 0) close(listener);
  return err == MPI_SUCCESS ? follow_verdict() : err;
}
