/* Tells UCX which network devices to use: every RDMA port, and the chosen IP interfaces. */
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "transports/ip/choice.h"
#include "transports/ucx/ucx.h"

#define RDMA_DEVICES "/sys/class/infiniband/"

static bool is_active(const char *state_path) {
  char state[32] = "";
  FILE *file = fopen(state_path, "re");
  if (file == NULL) return false;
  bool active = fgets(state, sizeof state, file) != NULL && strstr(state, "ACTIVE") != NULL;
  fclose(file);
  return active;
}

static void add_rdma_ports(hy_bytes *list) {
  enum { MOST_PORTS = 63 - HY_CONTACT_ADDRESSES }; /* UCX takes 64 names */
  glob_t found = {0};
  glob(RDMA_DEVICES "*/ports/*/state", 0, NULL, &found);
  for (size_t i = 0, ports = 0; i < found.gl_pathc && ports < MOST_PORTS; i++) {
    char device[64], port[8];
    if (!is_active(found.gl_pathv[i]) ||
        sscanf(found.gl_pathv[i], RDMA_DEVICES "%63[^/]/ports/%7[^/]", device, port) != 2)
      continue;
    hy_bytes_format(list, ",%s:%s", device, port);
    ports++;
  }
  globfree(&found);
}

/* From version 1.16, UCX leaves bridges out unless it is told otherwise. Earlier ones warn of the variable.
 */
static void allow_bridges(void) {
  unsigned major = 0, minor = 0, release = 0;
  hy_ucx.ucp_get_version(&major, &minor, &release);
  if (UCP_VERSION(major, minor) >= UCP_VERSION(1, 16)) setenv("UCX_TCP_BRIDGE_ENABLE", "y", 0);
}

/* The list goes into the configuration and not the environment, which jobs on other hosts could inherit. */
ucs_status_t hy_ucx_choose_devices(ucp_config_t *config) {
  hy_choice_settle();
  if (getenv(HY_CHOICE_VARIABLE) != NULL || !hy_choice_may_probe()) return UCS_OK;
  hy_interfaces chosen;
  hy_choice_interfaces(&chosen);
  hy_bytes list = {0};
  hy_bytes_format(&list, "lo");
  for (int i = 0; i < chosen.count; i++) hy_bytes_format(&list, ",%s", chosen.entries[i].name);
  add_rdma_ports(&list);
  if (chosen.count == 1 && chosen.entries[0].is_bridge) allow_bridges();
  if (chosen.count == 1 && !hy_ip_is_v4(chosen.entries[0].address))
    setenv("UCX_TCP_AF_PRIO", "inet6,inet", 0);
  ucs_status_t status = hy_ucx.ucp_config_modify(config, "NET_DEVICES", hy_bytes_front(&list));
  hy_bytes_free(&list);
  /* The list may name RDMA devices that this UCX cannot drive. */
  return status == UCS_OK ? hy_ucx.ucp_config_modify(config, "WARN_INVALID_CONFIG", "n") : status;
}
