#include "transports/ucx/connect/address.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "runtime/base/error.h"
#include "transports/ip/choice.h"
#include "transports/ip/dial.h"
#include "transports/network.h"
#include "transports/ucx/worker.h"

/* The host name, the contact and the UCX addresses for this host and for others follow it. One of those two
 * may be empty. */
typedef struct packed_head {
  uint16_t host_bytes, contact_bytes, local_bytes, remote_bytes;
  uint16_t over_tcp;
} packed_head;

/* The socket stays open for as long as the process, and accepts nobody. */
static int answer_probes(hy_ucx_worker *worker) {
  hy_interfaces chosen;
  hy_choice_interfaces(&chosen);
  if (worker->contact.count > 0 || chosen.count == 0 || !hy_choice_may_probe()) return MPI_SUCCESS;
  hy_contact contact = hy_interfaces_contact(&chosen);
  if (hy_listen(&contact) < 0) return hy_fail(MPI_ERR_OTHER, "cannot open a TCP port: %m");
  worker->contact = contact;
  return MPI_SUCCESS;
}

static int append_worker_address(hy_ucx_worker *worker, uint32_t flags, hy_bytes *out, uint16_t *bytes) {
  ucp_worker_attr_t found = {
      .field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS | UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS,
      .address_flags = flags};
  int err = hy_ucx_error(hy_ucx.ucp_worker_query(worker->handle, &found));
  if (err != MPI_SUCCESS) return err;
  HY_ASSERT(found.address_length <= UINT16_MAX);
  hy_bytes_append(out, found.address, found.address_length);
  *bytes = (uint16_t)found.address_length;
  hy_ucx.ucp_worker_release_address(worker->handle, found.address);
  return MPI_SUCCESS;
}

/* Other hosts get network devices only. UCX would take containers that share a kernel and some namespaces for
 * one host, and use shared memory that cannot wake a sleeper in another network namespace. */
int hy_ucx_address_pack(hy_ucx_worker *worker, int readers, hy_bytes *out) {
  char host[HOST_NAME_MAX + 1] = "";
  gethostname(host, sizeof host);
  int err = (readers & HY_FOR_OTHER_HOSTS) != 0 ? answer_probes(worker) : MPI_SUCCESS;
  packed_head head = {strlen(host) + 1, hy_contact_bytes(&worker->contact), .over_tcp = hy_ucx.over_tcp};
  hy_bytes body = {0};
  hy_bytes_append(&body, host, head.host_bytes);
  hy_bytes_append(&body, &worker->contact, head.contact_bytes);
  if (err == MPI_SUCCESS && (readers & HY_FOR_THIS_HOST) != 0)
    err = append_worker_address(worker, 0, &body, &head.local_bytes);
  if (err == MPI_SUCCESS && (readers & HY_FOR_OTHER_HOSTS) != 0)
    err = append_worker_address(worker, UCP_WORKER_ADDRESS_FLAG_NET_ONLY, &body, &head.remote_bytes);
  hy_bytes_append(out, &head, sizeof head);
  hy_bytes_append(out, hy_bytes_front(&body), hy_bytes_size(&body));
  hy_bytes_free(&body);
  return err;
}

static bool is_this_host(const hy_ucx_address *address) {
  char host[HOST_NAME_MAX + 1] = "";
  gethostname(host, sizeof host);
  return strcmp(host, address->host) == 0 && hy_contact_is_local(&address->contact);
}

int hy_ucx_address_unpack(const void *packed, size_t bytes, hy_ucx_address *out) {
  packed_head head = {0};
  if (bytes >= sizeof head) memcpy(&head, packed, sizeof head);
  const char *host = (const char *)packed + sizeof head, *contact = host + head.host_bytes;
  const char *local = contact + head.contact_bytes, *remote = local + head.local_bytes;
  hy_ucx_address address = {.host = host, .over_tcp = head.over_tcp != 0};
  bool valid =
      sizeof head + head.host_bytes + head.contact_bytes + head.local_bytes + head.remote_bytes <= bytes &&
      head.host_bytes > 0 && contact[-1] == '\0' && head.contact_bytes <= sizeof(hy_contact) &&
      head.local_bytes + head.remote_bytes > 0;
  if (valid) memcpy(&address.contact, contact, head.contact_bytes);
  if (!valid || hy_contact_bytes(&address.contact) != head.contact_bytes)
    return hy_fail(MPI_ERR_OTHER, "its address is damaged");
  bool is_local = head.remote_bytes == 0 || (head.local_bytes > 0 && is_this_host(&address));
  address.worker = (const void *)(is_local ? local : remote);
  *out = address;
  return MPI_SUCCESS;
}
