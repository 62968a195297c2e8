#include "tests/standin/machine.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void report(const char *format, ...) {
  char text[512];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  fprintf(stderr, "GPU stand-in: %s\n", text);
  abort();
}

/* The start of an item of a comma list, or NULL past its end. */
static const char *item(const char *variable, int index) {
  const char *text = getenv(variable);
  for (; text != NULL && index > 0; index--) {
    text = strchr(text, ',');
    if (text != NULL) text++;
  }
  return text != NULL && *text != '\0' ? text : NULL;
}

static long number_at(const char *variable, int index, long preset) {
  const char *text = item(variable, index);
  if (text == NULL || *text == '-') return preset;
  char *end;
  long value = strtol(text, &end, 10);
  if (end == text || (*end != '\0' && *end != ',')) report("%s holds '%s', not a number", variable, text);
  return value;
}

long machine_number(const char *variable, long preset) { return number_at(variable, 0, preset); }

static void read_gpu(int index, gpu *out) {
  *out = (gpu){.pci_bus = 0x10 + index,
               .nvlink_domain = number_at("STANDIN_NVLINK", index, NONE),
               .clique = number_at("STANDIN_CLIQUES", index, NONE),
               .pcie_switch = number_at("STANDIN_PCIE_SWITCH", index, 0),
               .migs = number_at("STANDIN_MIG", index, 0)};
  uint64_t halves[2] = {hy_hash(machine_number("STANDIN_HOST", 0), index), hy_hash(1000, index)};
  memcpy(out->uuid, halves, sizeof out->uuid);
  const char *pci = item("STANDIN_PCI", index);
  if (pci != NULL && sscanf(pci, "%x:%x:%x", &out->pci_domain, &out->pci_bus, &out->pci_device) != 3)
    report("STANDIN_PCI holds '%s', not an address such as 0000:34:00.0", pci);
  for (int i = 0; item("STANDIN_HIDDEN", i) != NULL; i++)
    out->hidden |= number_at("STANDIN_HIDDEN", i, NONE) == index;
}

void machine_read(machine *out) {
  *out = (machine){.count = machine_number("STANDIN_GPUS", 2),
                   .memory_bytes = (size_t)machine_number("STANDIN_MEMORY_MIB", 16384) << 20,
                   .switched = machine_number("STANDIN_NVSWITCH", 0),
                   .ipc = machine_number("STANDIN_IPC", 1),
                   .peer_access = machine_number("STANDIN_PEER_ACCESS", 1)};
  if (out->count > MAX_GPUS) report("STANDIN_GPUS is %d, but at most %d are possible", out->count, MAX_GPUS);
  for (int i = 0; i < out->count; i++) read_gpu(i, &out->gpus[i]);
}

void machine_uuid_text(const gpu *device, char text[UUID_TEXT_BYTES]) {
  text += sprintf(text, "GPU");
  for (int i = 0; i < 16; i++) {
    bool starts_group = i == 0 || (i >= 4 && i <= 10 && i % 2 == 0);
    text += sprintf(text, "%s%02x", starts_group ? "-" : "", device->uuid[i]);
  }
}
