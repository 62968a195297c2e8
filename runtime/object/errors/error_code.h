/* runtime/object/errors/error_code.h: the meaning of error codes, and those that users add (MPI-5.0 9.4
 * and 9.5). Threads: the caller holds the process lock. */
#pragma once
#include "runtime/base/compiler.h"

bool hy_error_known(int errorcode);
/* The value of MPI_LASTUSEDCODE. */
int hy_error_last_used(void);

int hy_error_class(int errorcode, int *errorclass);
/* A predefined class's string ends with the cause of its latest occurrence. */
int hy_error_string(int errorcode, char *string, int *resultlen);

int hy_add_error_class(int *errorclass);
int hy_add_error_code(int errorclass, int *errorcode);
int hy_add_error_string(int errorcode, const char *string);
int hy_remove_error_class(int errorclass);
int hy_remove_error_code(int errorcode);
int hy_remove_error_string(int errorcode);
