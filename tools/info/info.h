/* tools/info/info.h: the sections of halyard-info's report. Each prints to standard output. */
#pragma once
#include "topo/resource.h"

void hy_print_software(void);
void hy_print_gpus(void);
void hy_print_settings(void);
/* The whole of docs/settings.md. */
void hy_print_settings_page(void);
void hy_print_topology(const hy_machine *machine, const char *name);
