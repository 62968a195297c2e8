#include "transports/ucx/address.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "runtime/base/error.h"
#include "transports/ip/choice.h"
#include "transports/ip/dial.h"

/* The host name, the contact and the two UCX addresses follow it. Either of the last may be empty. */
typedef struct packed_head {
  uint16_t host_bytes, contact_bytes, near_bytes, far_bytes;
  uint16_t over_tcp;
} packed_head;

static hy_contact own_contact;

/* The socket stays open for as long as the process, and accepts nobody. */
static int answer_probes(void) {
  hy_interfaces chosen;
  hy_choice_interfaces(&chosen);
  if (own_contact.count > 0 || chosen.count == 0 || !hy_choice_may_probe()) return MPI_SUCCESS;
  hy_contact contact = hy_interfaces_contact(&chosen);
  if (hy_listen(&contact) < 0) return hy_fail(MPI_ERR_OTHER, "cannot open a TCP port: %m");
  own_contact = contact;
  return MPI_SUCCESS;
}

static int append_worker_address(uint32_t flags, hy_bytes *out, uint16_t *bytes) {
  ucp_worker_attr_t found = {
      .field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS | UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS,
      .address_flags = flags};
  int err = hy_ucx_error(hy_ucx.ucp_worker_query(hy_ucx.worker, &found));
  if (err != MPI_SUCCESS) return err;
  HY_ASSERT(found.address_length <= UINT16_MAX);
  hy_bytes_append(out, found.address, found.address_length);
  *bytes = (uint16_t)found.address_length;
  hy_ucx.ucp_worker_release_address(hy_ucx.worker, found.address);
  return MPI_SUCCESS;
}

/* Other hosts get network devices only. UCX would take containers that share a kernel and some namespaces for
 * one host, and use shared memory that cannot wake a sleeper in another network namespace. */
int hy_ucx_address_pack(int audience, hy_bytes *out) {
  char host[HOST_NAME_MAX + 1] = "";
  gethostname(host, sizeof host);
  int err = (audience & HY_UCX_OTHER_HOSTS) != 0 ? answer_probes() : MPI_SUCCESS;
  packed_head head = {strlen(host) + 1, hy_contact_bytes(&own_contact), .over_tcp = hy_ucx.over_tcp};
  hy_bytes body = {0};
  hy_bytes_append(&body, host, head.host_bytes);
  hy_bytes_append(&body, &own_contact, head.contact_bytes);
  if (err == MPI_SUCCESS && (audience & HY_UCX_THIS_HOST) != 0)
    err = append_worker_address(0, &body, &head.near_bytes);
  if (err == MPI_SUCCESS && (audience & HY_UCX_OTHER_HOSTS) != 0)
    err = append_worker_address(UCP_WORKER_ADDRESS_FLAG_NET_ONLY, &body, &head.far_bytes);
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
  const char *near = contact + head.contact_bytes, *far = near + head.near_bytes;
  hy_ucx_address address = {.host = host, .over_tcp = head.over_tcp != 0};
  bool valid =
      sizeof head + head.host_bytes + head.contact_bytes + head.near_bytes + head.far_bytes <= bytes &&
      head.host_bytes > 0 && contact[-1] == '\0' && head.contact_bytes <= sizeof(hy_contact) &&
      head.near_bytes + head.far_bytes > 0;
  if (valid) memcpy(&address.contact, contact, head.contact_bytes);
  if (!valid || hy_contact_bytes(&address.contact) != head.contact_bytes)
    return hy_fail(MPI_ERR_OTHER, "its address is damaged");
  bool is_near = head.far_bytes == 0 || (head.near_bytes > 0 && is_this_host(&address));
  address.worker = (const void *)(is_near ? near : far);
  *out = address;
  return MPI_SUCCESS;
}
