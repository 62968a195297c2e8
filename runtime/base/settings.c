#include "runtime/base/settings.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/base/error.h"

#define PREFIX "HALYARD_"
enum { LONGEST_NAME = 64 };

hy_setting_values hy_settings;

#define ROW(field, name, type, choices, preset, help) \
  {PREFIX name, choices, preset, help, HY_SETTING_##type, &hy_settings.field},
const hy_setting hy_setting_rows[] = {HY_SETTINGS(ROW)};
const int hy_setting_count = HY_LENGTH(hy_setting_rows);

static const char SEPARATORS[] = ", \t\r\n";

static int find_choice(const char *choices, const char *word, size_t length) {
  for (int position = 0; *choices != '\0'; position++) {
    size_t choice_length = strcspn(choices, ",");
    if (choice_length == length && strncasecmp(choices, word, length) == 0) return position;
    choices += choice_length + (choices[choice_length] == ',');
  }
  return -1;
}

/* Such words as 1 and false stand for the choice that switches a setting on or off, or for all flags or none.
 * Returns -1 for another word, or if there is no such choice. */
static int read_boolean(const hy_setting *setting, const char *word, size_t length) {
  static const char *const meanings[2][3] = {{"off", "never", "none"}, {"on", "always", "default"}};
  bool yes = find_choice("1,on,true,yes,y,t,enable,enabled", word, length) >= 0;
  if (!yes && find_choice("0,off,false,no,n,f,disable,disabled", word, length) < 0) return -1;
  int found = -1, flags = 1;
  for (size_t i = 0; i < HY_LENGTH(meanings[yes]) && found < 0; i++)
    found = find_choice(setting->choices, meanings[yes][i], strlen(meanings[yes][i]));
  for (const char *comma = setting->choices; (comma = strchr(comma + 1, ',')) != NULL;) flags = 2 * flags + 1;
  return setting->type == HY_SETTING_FLAGS ? yes * flags : found;
}

static int parse_words(const hy_setting *setting, const char *text) {
  int64_t value = 0;
  int words = 0;
  for (const char *word = text + strspn(text, SEPARATORS); *word != '\0'; word += strspn(word, SEPARATORS)) {
    size_t length = strcspn(word, SEPARATORS);
    int position = find_choice(setting->choices, word, length);
    int meant = position < 0                        ? read_boolean(setting, word, length)
                : setting->type == HY_SETTING_FLAGS ? 1 << position
                                                    : position;
    if (meant < 0 || (setting->type == HY_SETTING_CHOICE && ++words > 1))
      return hy_fail(MPI_ERR_ARG, "%s is \"%.64s\"; the choices are %s", setting->name, text,
                     setting->choices);
    value |= meant;
    word += length;
  }
  *setting->value = value;
  return MPI_SUCCESS;
}

static int parse_number(const hy_setting *setting, const char *text) {
  static const char units[] = "KMG";
  char *rest = NULL;
  errno = 0;
  int64_t value = strtoll(text, &rest, 10);
  bool valid = errno == 0 && rest != text && value >= 0;
  const char *unit = *rest == '\0' ? NULL : strchr(units, toupper((unsigned char)*rest));
  if (unit != NULL) {
    valid = valid && !__builtin_mul_overflow(value, (int64_t)1 << (10 * (unit - units + 1)), &value);
    rest += toupper((unsigned char)rest[1]) == 'B' ? 2 : 1;
  }
  if (!valid || rest[strspn(rest, SEPARATORS + 1)] != '\0')
    return hy_fail(MPI_ERR_ARG, "%s is \"%.64s\"; it takes a whole number such as 0, 512, 64K or 2G",
                   setting->name, text);
  *setting->value = value;
  return MPI_SUCCESS;
}

int hy_setting_parse(const hy_setting *setting, const char *text) {
  if (text == NULL || text[strspn(text, SEPARATORS)] == '\0') text = setting->preset;
  if (setting->type == HY_SETTING_NUMBER) return parse_number(setting, text);
  if (setting->type != HY_SETTING_TEXT) return parse_words(setting, text);
  *setting->value = *text != '\0';
  return MPI_SUCCESS;
}

int hy_settings_load(void) {
  static bool loaded;
  for (int i = 0; i < hy_setting_count && !loaded; i++) {
    int err = hy_setting_parse(&hy_setting_rows[i], getenv(hy_setting_rows[i].name));
    if (err != MPI_SUCCESS) return err;
  }
  loaded = true;
  return MPI_SUCCESS;
}

static const hy_setting *row_of(const int64_t *field) {
  const hy_setting *row = hy_setting_rows;
  while (row->value != field) row++;
  return row;
}

int64_t hy_setting_peek(int64_t *field) {
  const hy_setting *row = row_of(field);
  hy_setting_parse(row, getenv(row->name));
  return *field;
}

static const int64_t *const COMMON[] = {
    &hy_settings.transport, &hy_settings.simulated_node_size, &hy_settings.check,
    &hy_settings.profile,   &hy_settings.profile_page,        &hy_settings.trace,
    &hy_settings.reorder,   &hy_settings.shared_collectives,  &hy_settings.collective_algorithm};
_Static_assert(HY_LENGTH(COMMON) == HY_COMMON_SETTINGS, "hy_common_settings has a value for each");

hy_common_settings hy_settings_get_common(void) {
  hy_common_settings own;
  for (int i = 0; i < HY_COMMON_SETTINGS; i++) own.values[i] = (int32_t)*COMMON[i];
  return own;
}

int hy_settings_compare(const hy_common_settings *of_rank_0) {
  for (int i = 0; i < HY_COMMON_SETTINGS; i++)
    if (of_rank_0->values[i] != (int32_t)*COMMON[i])
      return hy_fail(MPI_ERR_ARG, "%s differs between this rank and rank 0; set it alike on all ranks",
                     row_of(COMMON[i])->name);
  return MPI_SUCCESS;
}

static int64_t edit_distance(const char *typed, int typed_length, const char *name) {
  int64_t row[LONGEST_NAME + 1];
  for (int i = 0; i <= typed_length; i++) row[i] = i;
  for (; *name != '\0'; name++) {
    int64_t diagonal = row[0]++;
    for (int i = 1; i <= typed_length; i++) {
      int64_t replaced = diagonal + (toupper((unsigned char)typed[i - 1]) != *name);
      diagonal = row[i];
      row[i] = hy_min(replaced, hy_min(row[i], row[i - 1]) + 1);
    }
  }
  return row[typed_length];
}

static void warn_if_unknown(const char *variable) {
  int length = (int)hy_min((int64_t)strcspn(variable, "="), LONGEST_NAME);
  const char *nearest = NULL;
  int64_t least = INT64_MAX;
  for (int i = 0; i < hy_setting_count; i++) {
    const char *name = hy_setting_rows[i].name;
    if (strncmp(name, variable, length) == 0 && name[length] == '\0') return;
    int64_t distance = edit_distance(variable, length, name);
    if (distance < least) {
      least = distance;
      nearest = name;
    }
  }
  fprintf(stderr,
          "halyard: %.*s is not a setting and is ignored; the nearest is %s (halyard-info lists all)\n",
          length, variable, nearest);
}

void hy_settings_warn_unknown(void) {
  for (char **variable = environ; *variable != NULL; variable++)
    if (strncasecmp(*variable, PREFIX, strlen(PREFIX)) == 0) warn_if_unknown(*variable);
}
