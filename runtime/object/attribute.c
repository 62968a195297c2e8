#include "runtime/object/attribute.h"

#include <stdlib.h>

#include "runtime/job/job.h"
#include "runtime/object/check.h"
#include "runtime/object/errors/error_code.h"

typedef int c_copy_function(void *handle, int keyval, void *extra_state, void *in, void *out, int *flag);
typedef int c_delete_function(void *handle, int keyval, void *value, void *extra_state);
typedef void fortran_copy_function(int *handle, int *keyval, void *extra_state, void *in, void *out,
                                   int *flag, int *err);
typedef void fortran_delete_function(int *handle, int *keyval, void *value, void *extra_state, int *err);

/* The user's handle is one reference, and each attribute is another. */
typedef struct key {
  hy_kind kind;
  hy_language language;
  hy_function *copy, *erase;
  void *extra_state;
  int64_t references;
  bool freed;
  int next_unused;
} key;

/* What C stored is a pointer. What Fortran stored is an integer, which C reads through a pointer. */
typedef struct value {
  hy_language language;
  int narrow;
  intptr_t wide;
} value;

typedef struct hy_attribute {
  struct hy_attribute *older;
  int keyval;
  bool leaving; /* its delete callback is running */
  value value;
} hy_attribute;

enum { FIRST_KEYVAL = 1024 }; /* above the predefined ones */
static key *keys;             /* moves as it grows, also under a callback */
static int key_count, key_capacity, first_unused = -1;

static key *key_of(int keyval) { return &keys[keyval - FIRST_KEYVAL]; }

static void hold_key(int keyval) {
  if (keyval >= FIRST_KEYVAL) key_of(keyval)->references++;
}

static void release_key(int keyval) {
  if (keyval < FIRST_KEYVAL || --key_of(keyval)->references > 0) return;
  key_of(keyval)->next_unused = first_unused;
  first_unused = keyval - FIRST_KEYVAL;
}

int hy_keyval_create(hy_kind kind, hy_language language, hy_function *copy, hy_function *erase, int *keyval,
                     void *extra_state) {
  int index = first_unused;
  if (index >= 0) {
    first_unused = keys[index].next_unused;
  } else {
    if (key_count == key_capacity) {
      int capacity = 2 * key_capacity + 16;
      key *grown = realloc(keys, capacity * sizeof *grown);
      if (grown == NULL) return hy_fail_memory("an attribute key");
      keys = grown;
      key_capacity = capacity;
    }
    index = key_count++;
  }
  keys[index] = (key){kind, language, copy, erase, extra_state, 1, false, -1};
  *keyval = FIRST_KEYVAL + index;
  return MPI_SUCCESS;
}

static bool is_predefined(hy_kind kind, int keyval) {
  if (kind == HY_KIND_COMM) return keyval >= MPI_TAG_UB && keyval <= MPI_UNIVERSE_SIZE;
  return kind == HY_KIND_WIN && keyval >= MPI_WIN_BASE && keyval <= MPI_WIN_MODEL;
}

/* A freed key stays usable while attributes hold it, so that they can still be read and deleted. */
static int check_key(hy_kind kind, int keyval) {
  if (is_predefined(kind, keyval))
    return hy_fail(MPI_ERR_KEYVAL, "keyval %d is predefined, and can only be read", keyval);
  if (keyval < FIRST_KEYVAL || keyval - FIRST_KEYVAL >= key_count || key_of(keyval)->references == 0)
    return hy_fail(MPI_ERR_KEYVAL, "keyval is %d, which is not an attribute key of %s", keyval,
                   hy_kind_noun(kind));
  if (key_of(keyval)->kind == kind) return MPI_SUCCESS;
  return hy_fail(MPI_ERR_KEYVAL, "keyval %d was made for %s, not %s", keyval,
                 hy_kind_noun(key_of(keyval)->kind), hy_kind_noun(kind));
}

int hy_keyval_free(hy_kind kind, int *keyval) {
  int err = check_key(kind, *keyval);
  if (err != MPI_SUCCESS) return err;
  /* Libraries free their key from its delete callback, which may run more than once. */
  if (!key_of(*keyval)->freed) release_key(*keyval);
  key_of(*keyval)->freed = true;
  *keyval = MPI_KEYVAL_INVALID;
  return MPI_SUCCESS;
}

static value value_from(hy_language language, intptr_t bits) {
  return (value){language, (int)bits, language == HY_FORTRAN_MPI1 ? (int)bits : bits};
}

static intptr_t value_for(hy_language reader, const value *v) {
  if (reader != HY_C || v->language == HY_C) return v->wide;
  return v->language == HY_FORTRAN ? (intptr_t)&v->wide : (intptr_t)&v->narrow;
}

/* What a Fortran callback takes by reference. */
static void *reference_to(value *v) { return v->language == HY_FORTRAN_MPI1 ? (void *)&v->narrow : &v->wide; }

static hy_attributes *attributes_of(hy_object *object) {
  return object->kind == HY_KIND_TYPE ? &((hy_type *)object)->attributes : &((hy_scope *)object)->attributes;
}

static hy_attribute *find(hy_object *object, int keyval) {
  hy_attribute *attribute = attributes_of(object)->newest;
  while (attribute != NULL && attribute->keyval != keyval) attribute = attribute->older;
  return attribute;
}

static int attach(hy_object *object, int keyval, value v) {
  hy_attribute *attribute = malloc(sizeof *attribute);
  if (attribute == NULL) return hy_fail_memory("an attribute");
  *attribute = (hy_attribute){attributes_of(object)->newest, keyval, false, v};
  attributes_of(object)->newest = attribute;
  hold_key(keyval);
  return MPI_SUCCESS;
}

static void detach(hy_attributes *attributes, hy_attribute *attribute) {
  hy_attribute **link = &attributes->newest;
  while (*link != attribute) link = &(*link)->older;
  *link = attribute->older;
  release_key(attribute->keyval);
  free(attribute);
}

static int callback_outcome(int returned, const char *which, int keyval) {
  if (returned == MPI_SUCCESS) return MPI_SUCCESS;
  int err = hy_error_known(returned) ? returned : MPI_ERR_OTHER;
  return hy_fail(err, "the %s callback of keyval %d returned %d", which, keyval, returned);
}

static int call_delete(hy_object *object, const hy_attribute *attribute) {
  int keyval = attribute->keyval, err = MPI_SUCCESS;
  if (keyval < FIRST_KEYVAL || key_of(keyval)->erase == NULL) return MPI_SUCCESS;
  key k = *key_of(keyval);
  value seen = value_from(k.language, value_for(k.language, &attribute->value));
  if (k.language == HY_C) {
    err = ((c_delete_function *)k.erase)(hy_object_handle(object), keyval, (void *)seen.wide, k.extra_state);
  } else {
    int number = hy_handle_to_int(hy_object_handle(object));
    value extra = value_from(k.language, (intptr_t)k.extra_state);
    ((fortran_delete_function *)k.erase)(&number, &keyval, reference_to(&seen), reference_to(&extra), &err);
  }
  return callback_outcome(err, "delete", keyval);
}

static int erase(hy_object *object, hy_attribute *attribute) {
  if (attribute == NULL || attribute->leaving) return MPI_SUCCESS;
  attribute->leaving = true;
  int err = call_delete(object, attribute);
  attribute->leaving = false;
  if (err == MPI_SUCCESS) detach(attributes_of(object), attribute);
  return err;
}

static int copy(hy_object *from, const hy_attribute *attribute, hy_object *to) {
  int keyval = attribute->keyval, keep = 0, err = MPI_SUCCESS;
  key k = *key_of(keyval);
  if (k.copy == NULL) return MPI_SUCCESS;
  if (k.copy == (hy_function *)MPI_COMM_DUP_FN) return attach(to, keyval, attribute->value);
  value in = value_from(k.language, value_for(k.language, &attribute->value)),
        out = value_from(k.language, 0);
  if (k.language == HY_C) {
    err = ((c_copy_function *)k.copy)(hy_object_handle(from), keyval, k.extra_state, (void *)in.wide,
                                      &out.wide, &keep);
  } else {
    int number = hy_handle_to_int(hy_object_handle(from));
    value extra = value_from(k.language, (intptr_t)k.extra_state);
    ((fortran_copy_function *)k.copy)(&number, &keyval, reference_to(&extra), reference_to(&in),
                                      reference_to(&out), &keep, &err);
  }
  if (err != MPI_SUCCESS || keep == 0) return callback_outcome(err, "copy", keyval);
  return attach(to, keyval, value_from(k.language, k.language == HY_FORTRAN_MPI1 ? out.narrow : out.wide));
}

int hy_attributes_copy(hy_object *from, hy_object *to) {
  /* Callbacks may change the list, so the walk goes over a list of its keys. */
  int count = 0, err = MPI_SUCCESS;
  for (hy_attribute *a = attributes_of(from)->newest; a != NULL; a = a->older) count++;
  if (count == 0) return MPI_SUCCESS;
  int *keyvals = calloc(count, sizeof *keyvals), position = count;
  if (keyvals == NULL) return hy_fail_memory("copying attributes");
  for (hy_attribute *a = attributes_of(from)->newest; a != NULL; a = a->older)
    hold_key(keyvals[--position] = a->keyval);
  for (int i = 0; i < count; i++) {
    const hy_attribute *attribute = find(from, keyvals[i]);
    if (err == MPI_SUCCESS && attribute != NULL) err = copy(from, attribute, to);
    release_key(keyvals[i]);
  }
  free(keyvals);
  if (err != MPI_SUCCESS && hy_attributes_clear(to) != MPI_SUCCESS) hy_attributes_drop(attributes_of(to));
  return err;
}

int hy_attributes_clear(hy_object *object) {
  int err = MPI_SUCCESS;
  hy_attributes *attributes = attributes_of(object);
  while (err == MPI_SUCCESS && attributes->newest != NULL) {
    if (attributes->newest->leaving)
      return hy_fail(MPI_ERR_OTHER, "%s cannot be freed by its own delete callback",
                     hy_kind_noun(object->kind));
    err = erase(object, attributes->newest);
  }
  return err;
}

void hy_attributes_drop(hy_attributes *attributes) {
  while (attributes->newest != NULL) detach(attributes, attributes->newest);
}

int hy_attributes_describe_window(hy_scope *win, void *base, int64_t size, int disp_unit, int flavor,
                                  int model) {
  int err = attach(&win->object, MPI_WIN_BASE, value_from(HY_C, (intptr_t)base));
  if (err == MPI_SUCCESS) err = attach(&win->object, MPI_WIN_SIZE, value_from(HY_FORTRAN, size));
  if (err == MPI_SUCCESS)
    err = attach(&win->object, MPI_WIN_DISP_UNIT, value_from(HY_FORTRAN_MPI1, disp_unit));
  if (err == MPI_SUCCESS)
    err = attach(&win->object, MPI_WIN_CREATE_FLAVOR, value_from(HY_FORTRAN_MPI1, flavor));
  if (err == MPI_SUCCESS) err = attach(&win->object, MPI_WIN_MODEL, value_from(HY_FORTRAN_MPI1, model));
  return err;
}

int hy_attribute_set(hy_language language, hy_object *object, int keyval, void *bits) {
  int err = check_key(object->kind, keyval);
  if (err != MPI_SUCCESS) return err;
  hold_key(keyval);
  err = erase(object, find(object, keyval));
  if (err == MPI_SUCCESS) err = attach(object, keyval, value_from(language, (intptr_t)bits));
  release_key(keyval);
  return err;
}

/* Libraries ask these of whichever communicator they were given, so every one answers. */
static const value *job_attribute(int keyval) {
  static value values[MPI_UNIVERSE_SIZE - MPI_TAG_UB + 1];
  const int now[] = {
      HY_TAG_UB,     MPI_ANY_SOURCE /* MPI_IO */, MPI_PROC_NULL /* MPI_HOST */, 0 /* MPI_WTIME_IS_GLOBAL */,
      hy_job.appnum, hy_error_last_used(),        hy_job.universe_size};
  int index = keyval - MPI_TAG_UB;
  if ((keyval == MPI_APPNUM || keyval == MPI_UNIVERSE_SIZE) && now[index] < 0) return NULL;
  /* Other threads may be reading through the pointer that they got. */
  if (values[index].language == HY_C || values[index].narrow != now[index])
    values[index] = value_from(HY_FORTRAN_MPI1, now[index]);
  return &values[index];
}

int hy_attribute_get(hy_language language, hy_object *object, int keyval, void *value_out, int *flag) {
  bool predefined = is_predefined(object->kind, keyval);
  int err = predefined ? MPI_SUCCESS : check_key(object->kind, keyval);
  if (err != MPI_SUCCESS) return err;
  const hy_attribute *attribute = find(object, keyval);
  const value *found = attribute != NULL ? &attribute->value : NULL;
  if (predefined && object->kind == HY_KIND_COMM) found = job_attribute(keyval);
  *flag = found != NULL;
  if (found == NULL) return MPI_SUCCESS;
  value seen = value_from(language, value_for(language, found));
  if (language == HY_FORTRAN_MPI1)
    __builtin_memcpy(value_out, reference_to(&seen), sizeof(int));
  else
    __builtin_memcpy(value_out, reference_to(&seen), sizeof(void *));
  return MPI_SUCCESS;
}

int hy_attribute_delete(hy_object *object, int keyval) {
  int err = check_key(object->kind, keyval);
  return err == MPI_SUCCESS ? erase(object, find(object, keyval)) : err;
}
