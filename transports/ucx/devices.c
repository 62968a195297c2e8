/* Tells UCX which network devices to use: every RDMA port, and the chosen IP interfaces. */
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "transports/ip/choice.h"
#include "transports/ucx/ucx.h"

#define RDMA_DEVICES "/sys/class/infiniband/"

/* Whether the first line of one of a port's files is the text. */
static bool port_says(const char *port, const char *file_name, const char *text) {
  char path[PATH_MAX], line[64] = "";
  snprintf(path, sizeof path, "%s/%s", port, file_name);
  FILE *file = fopen(path, "re");
  if (file == NULL) return false;
  bool has_line = fgets(line, sizeof line, file) != NULL;
  fclose(file);
  line[strcspn(line, "\n")] = '\0';
  return has_line && strcmp(line, text) == 0;
}

/* A RoCE port names its interface. An IPoIB interface lies under the same PCI device as the port. */
static bool carries(const char *port, const char *interface) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/../../device/net/%s", port, interface);
  return port_says(port, "gid_attrs/ndevs/0", interface) ||
         (port_says(port, "link_layer", "InfiniBand") && access(path, F_OK) == 0);
}

static void find_rdma_ports(const hy_interfaces *chosen, hy_bytes *list) {
  enum { MOST_PORTS = 63 - HY_CONTACT_ADDRESSES }; /* UCX takes 64 names */
  glob_t found = {0};
  glob(RDMA_DEVICES "*/ports/*", 0, NULL, &found);
  hy_ucx.rdma_ports = 0;
  for (size_t i = 0; i < found.gl_pathc && hy_ucx.rdma_ports < MOST_PORTS; i++) {
    const char *port = found.gl_pathv[i];
    char device[64], number[8];
    if (!port_says(port, "state", "4: ACTIVE") ||
        sscanf(port, RDMA_DEVICES "%63[^/]/ports/%7s", device, number) != 2)
      continue;
    hy_bytes_format(list, ",%s:%s", device, number);
    hy_ucx.rdma_ports++;
    hy_ucx.probes_cover_rdma |= chosen->count == 1 && carries(port, chosen->entries[0].name);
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

void hy_ucx_choose_devices(hy_bytes *list) {
  hy_interfaces chosen;
  hy_choice_settle();
  hy_choice_interfaces(&chosen);
  hy_bytes_format(list, "lo");
  for (int i = 0; i < chosen.count; i++) hy_bytes_format(list, ",%s", chosen.entries[i].name);
  find_rdma_ports(&chosen, list);
  hy_ucx.probes_cover_rdma &= hy_choice_may_probe();
  if (getenv(HY_CHOICE_VARIABLE) != NULL || !hy_choice_may_probe()) {
    hy_bytes_clear(list);
  } else if (chosen.count == 1) {
    if (chosen.entries[0].is_bridge) allow_bridges();
    if (!hy_ip_is_v4(chosen.entries[0].address)) setenv("UCX_TCP_AF_PRIO", "inet6,inet", 0);
  }
}
