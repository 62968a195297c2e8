/* runtime/datatype/signature.h: a type as the sequence of its basic elements, repeated without end. It counts
 * them and converts them to external32 (MPI-5.0 14.5.2). Threads: the caller holds the process lock. */
#pragma once
#include "runtime/memory/buffer.h"

typedef enum hy_measure { HY_IN_BYTES, HY_IN_ELEMENTS, HY_IN_EXTERNAL_BYTES } hy_measure;

/* Takes the basic elements that lie wholly within the first `amount`, and measures them another way.
 * Returns -1 if the result does not fit. */
int64_t hy_signature_measure(const hy_type *type, int64_t amount, hy_measure from, hy_measure to);

/* Converts between packed host bytes and external32. The native range starts and ends between basic elements,
 * and both pointers are at its start. Fails with MPI_ERR_CONVERSION if a value does not fit. */
int hy_external_convert(const hy_type *type, int64_t offset, int64_t bytes, void *native, void *external,
                        bool to_external);

/* The same for the first `bytes` of a buffer and a contiguous span, in any memory. It may block, and does not
 * wait for the application's streams. */
int hy_external_copy(const hy_buffer *data, int64_t bytes, const hy_span *external, bool to_external);

/* Makes the type anew from unaligned basic elements of the widths that the function gives. The result borrows
 * `type`. */
typedef int hy_width_function(const void *context, hy_type *scalar, int64_t *bytes);
int hy_type_rescale(hy_type *type, hy_width_function *width, const void *context, hy_type **out);
