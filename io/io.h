/* io/io.h: the bodies of MPI's file calls (MPI-5.0 chapter 14). An `info` may be NULL.
 * Threads: the caller holds the process lock. */
#pragma once
#include "runtime/memory/buffer.h"
#include "runtime/object/kinds/comm.h"
#include "runtime/p2p/request.h"

typedef struct hy_file hy_file;

int hy_file_open(hy_comm *comm, const char *filename, int amode, const hy_info *info, hy_file **out);
int hy_file_close(hy_file **file);
int hy_file_delete(const char *filename);
int hy_file_set_size(hy_file *file, int64_t size);
int hy_file_preallocate(hy_file *file, int64_t size);
int hy_file_get_size(hy_file *file, int64_t *size);
int hy_file_sync(hy_file *file);
int hy_file_get_amode(const hy_file *file, int *amode);
int hy_file_get_group(const hy_file *file, hy_group **out);
int hy_file_set_atomicity(hy_file *file, int flag);
int hy_file_get_atomicity(const hy_file *file, int *flag);
int hy_file_set_info(hy_file *file, const hy_info *info);
int hy_file_get_info(const hy_file *file, hy_info **out);

int hy_file_set_view(hy_file *file, int64_t displacement, hy_type *etype, hy_type *filetype,
                     const char *datarep, const hy_info *info);
int hy_file_get_view(const hy_file *file, int64_t *displacement, hy_type **etype, hy_type **filetype,
                     char *datarep);
int hy_file_get_type_extent(const hy_file *file, hy_type *type, int64_t *extent);
int hy_file_get_byte_offset(const hy_file *file, int64_t offset, int64_t *byte);
int hy_file_seek(hy_file *file, int64_t offset, int whence);
int hy_file_get_position(const hy_file *file, int64_t *offset);
int hy_file_seek_shared(hy_file *file, int64_t offset, int whence);
int hy_file_get_position_shared(hy_file *file, int64_t *offset);

/* The bits of `how`. Without HY_IO_AT and HY_IO_SHARED, an access uses the individual file pointer. */
enum { HY_IO_READ = 0, HY_IO_WRITE = 1, HY_IO_AT = 2, HY_IO_SHARED = 4, HY_IO_ALL = 8 };
enum { HY_IO_ORDERED = HY_IO_SHARED | HY_IO_ALL };

/* The blocking, nonblocking and split forms of every read and write. `offset` counts under HY_IO_AT. */
int hy_file_run(int how, hy_file *file, int64_t offset, const hy_buffer *data, MPI_Status *status);
int hy_file_start(int how, hy_file *file, int64_t offset, const hy_buffer *data, hy_request **out);
int hy_file_begin(int how, hy_file *file, int64_t offset, const hy_buffer *data);
int hy_file_end(int how, hy_file *file, MPI_Status *status);

int hy_register_datarep(const char *name, MPI_Datarep_conversion_function *read,
                        MPI_Datarep_conversion_function *write, MPI_Datarep_extent_function *extent,
                        void *state);
int hy_register_datarep_c(const char *name, MPI_Datarep_conversion_function_c *read,
                          MPI_Datarep_conversion_function_c *write, MPI_Datarep_extent_function *extent,
                          void *state);
