/* tools/info/info.h: the sections of halyard-info's report. Each prints to standard output. */
#pragma once
#include "topo/resource.h"

void hy_print_software(void);
void hy_print_gpus(void);
void hy_print_settings(void);
/* The whole of docs/settings.md. */
void hy_print_settings_page(void);
void hy_print_topology(const hy_machine *machine, const char *name);

/* The same sections, as members of a JSON object. */
void hy_json_software(void);
void hy_json_gpus(void);
void hy_json_settings(void);

/* `key` is NULL outside an object, and NULL `text` is null. */
void hy_json_open(const char *key, char bracket);
void hy_json_close(char bracket);
void hy_json_text(const char *key, const char *text);
void hy_json_flag(const char *key, bool value);
