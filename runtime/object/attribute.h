/* runtime/object/attribute.h: values cached on communicators, datatypes and windows (MPI-5.0 7.7 and 19.3.7).
 * Threads: the caller holds the process lock. Users' callbacks run inside these calls, and may call MPI. */
#pragma once
#include "runtime/object/object.h"

/* For a duplication: runs the copy callbacks. After a failure `to` has no attributes. */
int hy_attributes_copy(hy_object *from, hy_object *to);
/* For the call that frees the user's handle: runs the delete callbacks, newest first. After a failure the
 * object keeps the remaining attributes, and must stay alive. */
int hy_attributes_clear(hy_object *object);
/* For `destroy`: forgets whatever is left, without callbacks. hy_scope_deinit does this. */
void hy_attributes_drop(hy_attributes *attributes);

/* Gives a window its five predefined attributes. */
int hy_attributes_describe_window(hy_scope *win, void *base, int64_t size, int disp_unit, int flavor,
                                  int model);

int hy_keyval_create(hy_kind kind, hy_language language, hy_function *copy, hy_function *erase, int *keyval,
                     void *extra_state);
int hy_keyval_free(hy_kind kind, int *keyval);

/* Fortran's values are integers, passed in the place of the pointer. */
int hy_attribute_set(hy_language language, hy_object *object, int keyval, void *value);
int hy_attribute_get(hy_language language, hy_object *object, int keyval, void *value_out, int *flag);
int hy_attribute_delete(hy_object *object, int keyval);
