/* The settings, for the terminal and for the manual. */
#include "runtime/base/settings.h"

#include <stdio.h>
#include <stdlib.h>

#include "runtime/base/trace.h"
#include "tools/info/info.h"

static void print_values(const hy_setting *setting) {
  if (setting->type == HY_SETTING_NUMBER || setting->type == HY_SETTING_TEXT) {
    fputs(setting->type == HY_SETTING_NUMBER ? "a number" : "text", stdout);
    return;
  }
  fputs(setting->type == HY_SETTING_FLAGS ? "any of " : "", stdout);
  for (const char *c = setting->choices; *c != '\0'; c++) printf(*c == ',' ? "%c " : "%c", *c);
}

void hy_print_settings(void) {
  puts("\nSettings");
  for (const hy_setting *setting = hy_setting_rows; setting < hy_setting_rows + hy_setting_count; setting++) {
    printf("  %s: ", setting->name);
    print_values(setting);
    printf("; default %s", setting->preset[0] != '\0' ? setting->preset : "none");
    if (getenv(setting->name) != NULL) printf("; now %s", getenv(setting->name));
    printf("\n      %s\n", setting->help);
  }
}

void hy_json_settings(void) {
  hy_json_open("settings", '{');
  for (const hy_setting *setting = hy_setting_rows; setting < hy_setting_rows + hy_setting_count; setting++) {
    hy_json_open(setting->name, '{');
    hy_json_text("default", setting->preset);
    hy_json_text("value", getenv(setting->name));
    hy_json_text("help", setting->help);
    hy_json_close('}');
  }
  hy_json_close('}');
}

void hy_print_settings_page(void) {
  puts(
      "# Settings\n\n<!-- Written by `halyard-info --markdown`, from runtime/base/settings.h and trace.h. "
      "-->\n\n"
      "Settings are environment variables, and none is needed for ordinary use. Words may be in any letter "
      "case.\n"
      "`1`, `true`, `yes` and `on` mean `on` or `always`, and `0`, `false`, `no` and `off` mean `off`, "
      "`never` or `none`. A\n"
      "number may end in `K`, `M` or `G`, for powers of 1024. A bad value stops the program with a message, "
      "and an\n"
      "unknown `HALYARD_` name gets a warning with the nearest known one. `halyard-info` shows the values in "
      "effect.\n"
      "`MPI_Init` fails, and names the setting, if one that must be set on all ranks differs between "
      "them.\n\n"
      "| Setting | Values | Default | Meaning |\n|---|---|---|---|");
  for (const hy_setting *setting = hy_setting_rows; setting < hy_setting_rows + hy_setting_count; setting++) {
    printf("| `%s` | ", setting->name);
    print_values(setting);
    printf(" | %s | %s |\n", setting->preset, setting->help);
  }
  puts("\n## Paths\n\n`HALYARD_LOG=paths` names these.\n\n| Path | Carries |\n|---|---|");
  for (int i = 0; i < HY_PATH_COUNT; i++)
    printf("| `%s` | %s |\n", hy_path_rows[i].name, hy_path_rows[i].help);
}
