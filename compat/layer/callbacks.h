/* compat/layer/callbacks.h: a program's callbacks, which expect the family's values.
 * libmpi_abi gets a thunk in the place of each. The thunk calls an adapter, which translates the arguments
 * and calls the program's function. A thunk is kept for good, and serves every object that has its function.
 * Threads: any. */
#pragma once
#include "compat/layer/layer.h"

/* Every argument of a callback is an integer or a pointer, so it travels as a word. An adapter reads only the
 * words that its callback has, and only as many of their bits. */
typedef int hy_adapter(hy_function *function, const intptr_t *words);

/* Returns the native constants for predefined callbacks unchanged. The job ends when no thunk is left. */
hy_function *hy_adapt(hy_function *function, hy_adapter *adapter);

hy_adapter hy_c_op_adapter, hy_c_errhandler_adapter, hy_c_file_errhandler_adapter, hy_c_copy_adapter,
    hy_c_delete_adapter, hy_c_query_adapter, hy_c_free_adapter, hy_c_cancel_adapter, hy_c_conversion_adapter,
    hy_c_large_conversion_adapter, hy_c_extent_adapter, hy_c_event_adapter, hy_c_event_free_adapter,
    hy_c_event_dropped_adapter;

/* libmpi_abi calls Fortran's error handlers and attribute callbacks by Fortran's rules, and the rest by C's.
 */
hy_adapter hy_fortran_op_adapter, hy_fortran_errhandler_adapter, hy_fortran_copy_adapter,
    hy_fortran_delete_adapter, hy_fortran_query_adapter, hy_fortran_free_adapter, hy_fortran_cancel_adapter,
    hy_fortran_conversion_adapter, hy_fortran_large_conversion_adapter, hy_fortran_extent_adapter;
#define hy_fortran_file_errhandler_adapter hy_fortran_errhandler_adapter
