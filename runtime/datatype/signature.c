#include "runtime/datatype/signature.h"

#include <inttypes.h>

#include "runtime/base/error.h"
#include "runtime/datatype/arithmetic.h"
#include "runtime/datatype/calls.h"
#include "runtime/p2p/request.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "external32 is made by reversing bytes");

static int64_t length_of(const hy_type *type, hy_measure measure) {
  return measure == HY_IN_BYTES      ? type->size
         : measure == HY_IN_ELEMENTS ? type->elements
                                     : type->external_size;
}

/* A type made from one child has that child's signature. */
static const hy_type *simplest(const hy_type *type) {
  if (type->basic != NULL) return type->basic;
  while (type->blocks.child != NULL) type = type->blocks.child;
  return type;
}

int64_t hy_signature_measure(const hy_type *type, int64_t amount, hy_measure from, hy_measure to) {
  if (type->size == 0) return 0;
  hy_I128 result = 0;
  for (;;) {
    type = simplest(type);
    result += (hy_I128)(amount / length_of(type, from)) * length_of(type, to);
    amount %= length_of(type, from);
    if (amount == 0 || type->depth == 0) return result > INT64_MAX ? -1 : (int64_t)result;
    const hy_blocks *blocks = &type->blocks;
    for (int64_t i = 0;; i++) {
      type = hy_block_child(blocks, i);
      if (amount < hy_block_length(blocks, i) * length_of(type, from)) break;
      amount -= hy_block_length(blocks, i) * length_of(type, from);
      result += hy_block_length(blocks, i) * length_of(type, to);
    }
  }
}

int hy_get_elements(const MPI_Status *status, const hy_type *type, int64_t *count) {
  int64_t bytes = hy_status_bytes(status);
  bool whole = hy_signature_measure(type, bytes, HY_IN_BYTES, HY_IN_BYTES) == bytes;
  *count = whole ? hy_signature_measure(type, bytes, HY_IN_BYTES, HY_IN_ELEMENTS) : MPI_UNDEFINED;
  return MPI_SUCCESS;
}

int hy_status_set_elements(MPI_Status *status, const hy_type *type, int64_t count) {
  int64_t bytes = hy_signature_measure(type, count, HY_IN_ELEMENTS, HY_IN_BYTES);
  if (bytes < 0) return hy_fail(MPI_ERR_COUNT, "count is %" PRId64 ", which is over 2^63 bytes", count);
  hy_status_set_bytes(status, bytes);
  return MPI_SUCCESS;
}

typedef struct conversion {
  char *native, *external; /* both advance */
  bool to_external;
} conversion;

#define REVERSE_EACH(word, reverse)                      \
  for (int64_t at = 0; at < bytes; at += sizeof(word)) { \
    word value;                                          \
    memcpy(&value, from + at, sizeof value);             \
    value = reverse(value);                              \
    memcpy(to + at, &value, sizeof value);               \
  }

static hy_U128 reverse_128(hy_U128 value) {
  return (hy_U128)__builtin_bswap64((uint64_t)value) << 64 | __builtin_bswap64((uint64_t)(value >> 64));
}

static void reverse_words(char *to, const char *from, int width, int64_t bytes) {
  if (width == 1) memcpy(to, from, bytes);
  if (width == 2) REVERSE_EACH(uint16_t, __builtin_bswap16)
  if (width == 4) REVERSE_EACH(uint32_t, __builtin_bswap32)
  if (width == 8) REVERSE_EACH(uint64_t, __builtin_bswap64)
  if (width == 16) REVERSE_EACH(hy_U128, reverse_128)
}

/* external32 holds a long double in quadruple precision. */
static void convert_long_double(char *native, char *external, bool to_external) {
  hy_FLONG value = 0;
  hy_F128 quadruple = 0;
  if (to_external) {
    memcpy(&value, native, sizeof value);
    quadruple = value;
    reverse_words(external, (const char *)&quadruple, sizeof quadruple, sizeof quadruple);
  } else {
    reverse_words((char *)&quadruple, external, sizeof quadruple, sizeof quadruple);
    value = (hy_FLONG)quadruple;
    memcpy(native, &value, sizeof value);
  }
}

/* For long and wchar_t, which are narrower in external32. */
static int convert_narrow(const hy_type *scalar, char *native, char *external, bool to_external) {
  int64_t kept = scalar->external_size;
  if (!to_external) reverse_words(native, external, kept, kept);
  char fill = scalar->number == HY_NUMBER_I64 && (native[kept - 1] & 0x80) != 0 ? (char)0xff : 0;
  for (int64_t i = kept; i < scalar->size; i++) {
    if (!to_external) native[i] = fill;
    if (native[i] != fill)
      return hy_fail(MPI_ERR_CONVERSION, "a value of %s needs more than its %d bytes in external32",
                     scalar->name, (int)kept);
  }
  if (to_external) reverse_words(external, native, kept, kept);
  return MPI_SUCCESS;
}

static int convert_scalars(conversion *c, const hy_type *scalar, int64_t bytes) {
  char *native = c->native, *external = c->external;
  int err = MPI_SUCCESS;
  c->native += bytes;
  c->external += bytes / scalar->size * scalar->external_size;
  if (scalar->number == HY_NUMBER_FLONG || scalar->number == HY_NUMBER_CFLONG) {
    for (; native < c->native; native += sizeof(hy_FLONG), external += sizeof(hy_F128))
      convert_long_double(native, external, c->to_external);
  } else if (scalar->external_size != scalar->size) {
    for (; native < c->native && err == MPI_SUCCESS;
         native += scalar->size, external += scalar->external_size)
      err = convert_narrow(scalar, native, external, c->to_external);
  } else { /* the alignment is the width of a number, or of a complex number's part */
    reverse_words(c->to_external ? external : native, c->to_external ? native : external, scalar->alignment,
                  bytes);
  }
  return err;
}

static int convert(conversion *c, const hy_type *type, int64_t offset, int64_t bytes) {
  type = simplest(type);
  if (type->depth == 0) return convert_scalars(c, type, bytes);
  const hy_blocks *blocks = &type->blocks;
  int err = MPI_SUCCESS;
  offset %= type->size;
  for (int64_t i = 0; bytes > 0 && err == MPI_SUCCESS; i = i + 1 < blocks->count ? i + 1 : 0) {
    const hy_type *child = hy_block_child(blocks, i);
    int64_t block_bytes = hy_block_length(blocks, i) * child->size,
            step = hy_min(bytes, block_bytes - offset);
    if (step > 0) {
      err = convert(c, child, offset, step);
      bytes -= step;
    }
    offset = hy_max(offset - block_bytes, 0);
  }
  return err;
}

int hy_external_convert(const hy_type *type, int64_t offset, int64_t bytes, void *native, void *external,
                        bool to_external) {
  return bytes == 0 ? MPI_SUCCESS
                    : convert(&(conversion){native, external, to_external}, type, offset, bytes);
}
