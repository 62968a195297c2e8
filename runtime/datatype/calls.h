/* runtime/datatype/calls.h: the bodies of MPI's datatype calls (MPI-5.0 chapter 5).
 * `large` says that the _c form was called, which MPI_Type_get_contents must reflect.
 * Threads: the caller holds the process lock to make, commit or free a type. Others may read one. */
#pragma once
#include "runtime/memory/buffer.h"

int hy_type_contiguous(bool large, int64_t count, hy_type *old, hy_type **out);
int hy_type_vector(bool large, int64_t count, int64_t length, int64_t stride, hy_type *old, hy_type **out);
int hy_type_create_hvector(bool large, int64_t count, int64_t length, int64_t stride, hy_type *old,
                           hy_type **out);
int hy_type_indexed(bool large, int64_t count, hy_counts lengths, hy_counts places, hy_type *old,
                    hy_type **out);
int hy_type_create_hindexed(bool large, int64_t count, hy_counts lengths, const int64_t *places, hy_type *old,
                            hy_type **out);
int hy_type_create_indexed_block(bool large, int64_t count, int64_t length, hy_counts places, hy_type *old,
                                 hy_type **out);
int hy_type_create_hindexed_block(bool large, int64_t count, int64_t length, const int64_t *places,
                                  hy_type *old, hy_type **out);
int hy_type_create_struct(bool large, int64_t count, hy_counts lengths, const int64_t *places,
                          const MPI_Datatype *types, hy_type **out);
int hy_type_create_subarray(bool large, int ndims, hy_counts sizes, hy_counts subsizes, hy_counts starts,
                            int order, hy_type *old, hy_type **out);
int hy_type_create_darray(bool large, int size, int rank, int ndims, hy_counts gsizes, const int *distribs,
                          const int *dargs, const int *psizes, int order, hy_type *old, hy_type **out);
int hy_type_create_resized(bool large, hy_type *old, int64_t lb, int64_t extent, hy_type **out);
int hy_type_dup(hy_type *old, hy_type **out);
int hy_type_commit(hy_type **type);
int hy_type_free(hy_type **type);

int hy_type_create_f90_integer(int range, hy_type **out);
int hy_type_create_f90_real(int precision, int range, hy_type **out);
int hy_type_create_f90_complex(int precision, int range, hy_type **out);
int hy_type_match_size(int typeclass, int size, hy_type **out);
int hy_type_get_value_index(const hy_type *value, const hy_type *index, hy_type **out);

int hy_type_size(const hy_type *type, int64_t *size);
int hy_type_get_extent(const hy_type *type, int64_t *lb, int64_t *extent);
int hy_type_get_true_extent(const hy_type *type, int64_t *lb, int64_t *extent);
int hy_type_get_name(const hy_type *type, char *name, int *length);
int hy_type_set_name(hy_type *type, const char *name);
int hy_type_get_envelope(const hy_type *type, int *integers, int *addresses, int *types, int *combiner);
int hy_type_get_envelope_c(const hy_type *type, int64_t *integers, int64_t *addresses, int64_t *large_counts,
                           int64_t *types, int *combiner);
int hy_type_get_contents(const hy_type *type, int64_t max_integers, int64_t max_addresses, int64_t max_types,
                         int *integers, int64_t *addresses, MPI_Datatype *types);
int hy_type_get_contents_c(const hy_type *type, int64_t max_integers, int64_t max_addresses,
                           int64_t max_large_counts, int64_t max_types, int *integers, int64_t *addresses,
                           int64_t *large_counts, MPI_Datatype *types);
int hy_get_address(const void *location, int64_t *address);
int hy_get_elements(const MPI_Status *status, const hy_type *type, int64_t *count);
int hy_status_set_elements(MPI_Status *status, const hy_type *type, int64_t count);

int hy_pack(const hy_buffer *data, void *packed, int64_t capacity, int64_t *position);
int hy_unpack(const void *packed, int64_t capacity, int64_t *position, const hy_buffer *data);
int hy_pack_size(int64_t count, const hy_type *type, int64_t *size);
int hy_pack_external(const char *datarep, const hy_buffer *data, void *packed, int64_t capacity,
                     int64_t *position);
int hy_unpack_external(const char *datarep, const void *packed, int64_t capacity, int64_t *position,
                       const hy_buffer *data);
int hy_pack_external_size(const char *datarep, int64_t count, const hy_type *type, int64_t *size);
