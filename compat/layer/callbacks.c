#include "compat/layer/callbacks.h"

#if HY_FOREIGN_POINTERS
typedef hy_foreign_pointer handle;
#define handle_out(native) hy_pointer_out((void *)(native))
#else
typedef hy_foreign_integer handle;
#define handle_out(native) hy_integer_out((void *)(native))
#endif

#define CALL(result, ...) ((result(*)(__VA_ARGS__))function)
#define AT(i) ((void *)words[i])
#define INT(i) ((int)words[i])

static int error_in(int code) { return (int)hy_error_in(code); }

/* A Fortran callback gets the address of each native handle's number. */
static int number_out(const int *number) { return hy_integer_out(hy_fortran_handle(*number)); }

/* The predefined callbacks of C, which programs may also call. */

HY_EXPORT int hy_duplicate_attribute(handle object, int keyval, void *extra_state, void *in, void **out,
                                     int *flag) {
  (void)object, (void)keyval, (void)extra_state;
  *out = in;
  *flag = true;
  return MPI_SUCCESS;
}

HY_EXPORT int hy_drop_attribute(handle object, int keyval, void *extra_state, void *in, void *out,
                                int *flag) {
  (void)object, (void)keyval, (void)extra_state, (void)in, (void)out;
  *flag = false;
  return MPI_SUCCESS;
}

HY_EXPORT int hy_forget_attribute(void) { return MPI_SUCCESS; }

/* Ops */

int hy_c_op_adapter(hy_function *function, const intptr_t *words) {
  handle datatype = handle_out(*(MPI_Datatype *)AT(3));
  CALL(void, void *, void *, void *, handle *)(AT(0), AT(1), AT(2), &datatype);
  return MPI_SUCCESS;
}

int hy_fortran_op_adapter(hy_function *function, const intptr_t *words) {
  int datatype = hy_integer_out(*(MPI_Datatype *)AT(3));
  CALL(void, void *, void *, void *, int *)(AT(0), AT(1), AT(2), &datatype);
  return MPI_SUCCESS;
}

/* Error handlers */

/* Open MPI adds the name of the call and a null pointer, and some handlers print that name. */
static int call_errhandler(hy_function *function, void *object, const int *native_code) {
  int code = (int)hy_error_out(*native_code);
  CALL(void, void *, int *, ...)(object, &code, "an MPI call", NULL);
  return MPI_SUCCESS;
}

int hy_c_errhandler_adapter(hy_function *function, const intptr_t *words) {
  return call_errhandler(function, &(handle){handle_out(*(void **)AT(0))}, AT(1));
}

int hy_c_file_errhandler_adapter(hy_function *function, const intptr_t *words) {
  return call_errhandler(function, &(void *){hy_pointer_out(*(void **)AT(0))}, AT(1));
}

int hy_fortran_errhandler_adapter(hy_function *function, const intptr_t *words) {
  return call_errhandler(function, &(int){number_out(AT(0))}, AT(1));
}

/* Attributes */

int hy_c_copy_adapter(hy_function *function, const intptr_t *words) {
  return error_in(CALL(int, handle, int, void *, void *, void *, int *)(handle_out(words[0]), INT(1), AT(2),
                                                                        AT(3), AT(4), AT(5)));
}

int hy_c_delete_adapter(hy_function *function, const intptr_t *words) {
  return error_in(CALL(int, handle, int, void *, void *)(handle_out(words[0]), INT(1), AT(2), AT(3)));
}

int hy_fortran_copy_adapter(hy_function *function, const intptr_t *words) {
  int object = number_out(AT(0)), *err = AT(6);
  CALL(void, int *, int *, void *, void *, void *, int *, int *)
  (&object, AT(1), AT(2), AT(3), AT(4), AT(5), err);
  return *err = error_in(*err);
}

int hy_fortran_delete_adapter(hy_function *function, const intptr_t *words) {
  int object = number_out(AT(0)), *err = AT(4);
  CALL(void, int *, int *, void *, void *, int *)(&object, AT(1), AT(2), AT(3), err);
  return *err = error_in(*err);
}

/* Generalized requests */

static int query(hy_function *function, const intptr_t *words, bool fortran) {
  hy_foreign_status status = {0};
  int err = MPI_SUCCESS;
  hy_status_out(AT(1), &status, false);
  if (fortran)
    CALL(void, void *, hy_foreign_status *, int *)(AT(0), &status, &err);
  else
    err = CALL(int, void *, hy_foreign_status *)(AT(0), &status);
  hy_status_in(&status, AT(1));
  return error_in(err);
}

int hy_c_query_adapter(hy_function *function, const intptr_t *words) { return query(function, words, false); }

int hy_fortran_query_adapter(hy_function *function, const intptr_t *words) {
  return query(function, words, true);
}

int hy_c_free_adapter(hy_function *function, const intptr_t *words) {
  return error_in(CALL(int, void *)(AT(0)));
}

int hy_fortran_free_adapter(hy_function *function, const intptr_t *words) {
  int err = MPI_SUCCESS;
  CALL(void, void *, int *)(AT(0), &err);
  return error_in(err);
}

int hy_c_cancel_adapter(hy_function *function, const intptr_t *words) {
  return error_in(CALL(int, void *, int)(AT(0), INT(1)));
}

int hy_fortran_cancel_adapter(hy_function *function, const intptr_t *words) {
  int err = MPI_SUCCESS, complete = INT(1) != 0;
  CALL(void, void *, int *, int *)(AT(0), &complete, &err);
  return error_in(err);
}

/* Data representations */

#define CONVERSION_ADAPTERS(name, count_type)                                                             \
  int hy_c_##name##_adapter(hy_function *function, const intptr_t *words) {                               \
    return error_in(CALL(int, void *, handle, count_type, void *, MPI_Offset, void *)(                    \
        AT(0), handle_out(words[1]), (count_type)words[2], AT(3), words[4], AT(5)));                      \
  }                                                                                                       \
  int hy_fortran_##name##_adapter(hy_function *function, const intptr_t *words) {                         \
    int err = MPI_SUCCESS, datatype = hy_integer_out(AT(1));                                              \
    CALL(void, void *, int *, void *, void *, MPI_Offset *, void *, int *)                                \
    (AT(0), &datatype, &(count_type){(count_type)words[2]}, AT(3), &(MPI_Offset){words[4]}, AT(5), &err); \
    return error_in(err);                                                                                 \
  }
CONVERSION_ADAPTERS(conversion, int)
CONVERSION_ADAPTERS(large_conversion, MPI_Count)

int hy_c_extent_adapter(hy_function *function, const intptr_t *words) {
  return error_in(CALL(int, handle, MPI_Aint *, void *)(handle_out(words[0]), AT(1), AT(2)));
}

int hy_fortran_extent_adapter(hy_function *function, const intptr_t *words) {
  int err = MPI_SUCCESS, datatype = hy_integer_out(AT(0));
  CALL(void, int *, MPI_Aint *, void *, int *)(&datatype, AT(1), AT(2), &err);
  return error_in(err);
}

/* Events of the tools interface */

int hy_c_event_adapter(hy_function *function, const intptr_t *words) {
  CALL(void, void *, void *, int, void *)(AT(0), AT(1), (int)hy_safety_out(INT(2)), AT(3));
  return MPI_SUCCESS;
}

int hy_c_event_free_adapter(hy_function *function, const intptr_t *words) {
  CALL(void, void *, int, void *)(AT(0), (int)hy_safety_out(INT(1)), AT(2));
  return MPI_SUCCESS;
}

int hy_c_event_dropped_adapter(hy_function *function, const intptr_t *words) {
  CALL(void, MPI_Count, void *, int, int, void *)(words[0], AT(1), INT(2), (int)hy_safety_out(INT(3)), AT(4));
  return MPI_SUCCESS;
}
