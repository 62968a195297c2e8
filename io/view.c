/* Views, and the individual file pointer. */
#include <inttypes.h>
#include <string.h>

#include "io/file.h"
#include "runtime/datatype/calls.h"
#include "runtime/object/check.h"

static hy_type *acquire(hy_type *type) {
  hy_object_acquire(&type->object);
  return type;
}

void hy_view_reset(hy_view *view) {
  *view = (hy_view){
      0, acquire(hy_type_byte), acquire(hy_type_byte), acquire(hy_type_byte), 1, &hy_datarep_native, true};
}

void hy_view_release(hy_view *view) {
  if (view->tile != NULL) hy_object_release(&view->tile->object);
  hy_object_release(&view->filetype->object);
  hy_object_release(&view->etype->object);
}

/* Checks MPI-5.0 14.3. The standard names no class for this, and programs expect MPI_ERR_IO. */
static int check_order(const hy_file *file, const char *name, const hy_type *form, bool *ascending) {
  hy_order order = form->size == 0 ? HY_ASCENDING : hy_layout_order(form->layout);
  *ascending = order == HY_ASCENDING;
  if (form->true_lb < 0)
    return hy_fail(MPI_ERR_IO, "%s has the negative displacement %" PRId64, name, form->true_lb);
  if (order == HY_DESCENDING) return hy_fail(MPI_ERR_IO, "%s has displacements that decrease", name);
  if (order == HY_OVERLAPPING && (file->amode & MPI_MODE_RDONLY) == 0)
    return hy_fail(MPI_ERR_IO, "%s overlaps itself, and the file is open for writing", name);
  return MPI_SUCCESS;
}

static int shape(const hy_file *file, const char *name, hy_view *view, hy_type *type, hy_type **form) {
  int err = hy_check_committed(name, type);
  if (err == MPI_SUCCESS) err = hy_datarep_form(view->datarep, type, form);
  if (err == MPI_SUCCESS) err = hy_type_compile(*form);
  return err == MPI_SUCCESS ? check_order(file, name, *form, &view->ascending) : err;
}

static int complete_view(const hy_file *file, hy_view *view, const char *datarep) {
  hy_type *etype = NULL;
  int err = hy_datarep_find(datarep, &view->datarep);
  if (err == MPI_SUCCESS) err = shape(file, "etype", view, view->etype, &etype);
  if (etype != NULL) {
    view->etype_bytes = etype->size;
    hy_object_release(&etype->object);
  }
  if (err == MPI_SUCCESS) err = shape(file, "filetype", view, view->filetype, &view->tile);
  if (err != MPI_SUCCESS) return err;
  if (view->tile->size == 0 || (view->etype_bytes > 0 && view->tile->size % view->etype_bytes == 0))
    return MPI_SUCCESS;
  return hy_fail(MPI_ERR_TYPE, "filetype has %" PRId64 " bytes, which is no multiple of the etype's %" PRId64,
                 view->tile->size, view->etype_bytes);
}

static int check_displacement(const hy_file *file, int64_t displacement) {
  if (displacement != MPI_DISPLACEMENT_CURRENT)
    return hy_check_not_negative("disp", displacement, MPI_ERR_ARG);
  if ((file->amode & MPI_MODE_SEQUENTIAL) != 0) return MPI_SUCCESS;
  return hy_fail(MPI_ERR_ARG, "disp is MPI_DISPLACEMENT_CURRENT, which needs MPI_MODE_SEQUENTIAL");
}

int hy_file_set_view(hy_file *file, int64_t displacement, hy_type *etype, hy_type *filetype,
                     const char *datarep, const hy_info *info) {
  hy_view view = {.displacement = displacement, .etype = acquire(etype), .filetype = acquire(filetype)};
  int err = hy_file_await_accesses(file);
  if (err == MPI_SUCCESS) err = check_displacement(file, displacement);
  if (err == MPI_SUCCESS) err = complete_view(file, &view, datarep);
  if (err == MPI_SUCCESS) err = hy_hints_update(file, info);
  err = hy_file_agree(file, err, "", 0);
  if (err == MPI_SUCCESS && (file->amode & MPI_MODE_SEQUENTIAL) != 0) {
    if (displacement == MPI_DISPLACEMENT_CURRENT)
      err = hy_file_get_byte_offset(file, hy_shared_add(file, 0), &view.displacement);
    err = hy_file_agree(file, err, "", 0);
  }
  if (err == MPI_SUCCESS) err = hy_shared_set(file, 0, MPI_SUCCESS);
  hy_view_release(err == MPI_SUCCESS ? &file->view : &view);
  if (err != MPI_SUCCESS) return err;
  file->view = view;
  file->position = 0;
  return MPI_SUCCESS;
}

int hy_file_get_view(const hy_file *file, int64_t *displacement, hy_type **etype, hy_type **filetype,
                     char *datarep) {
  *displacement = file->view.displacement;
  *etype = hy_type_share(file->view.etype);
  *filetype = hy_type_share(file->view.filetype);
  memcpy(datarep, file->view.datarep->name, strlen(file->view.datarep->name) + 1);
  return MPI_SUCCESS;
}

int hy_file_get_type_extent(const hy_file *file, hy_type *type, int64_t *extent) {
  hy_type *form = NULL;
  int err = hy_datarep_form(file->view.datarep, type, &form);
  if (err != MPI_SUCCESS) return err;
  *extent = form->extent;
  hy_object_release(&form->object);
  return MPI_SUCCESS;
}

/* Positions stay this far below the limit of off_t, so that sums of them and of buffer sizes fit. */
static const int64_t last_position = INT64_MAX / 2;

int hy_view_region(const hy_view *view, int64_t offset, int64_t bytes, hy_region *out) {
  const hy_type *tile = view->tile;
  hy_region region = {tile->dense ? NULL : tile->layout, view->displacement, 0, bytes, view->ascending};
  int64_t low = 0, high = 0;
  if (offset < 0) return hy_fail(MPI_ERR_ARG, "offset is %" PRId64 ", and must not be negative", offset);
  if (bytes > 0 && tile->size == 0) return hy_fail(MPI_ERR_IO, "the view's filetype is empty");
  if (__builtin_mul_overflow(offset, view->etype_bytes, &region.offset) ||
      __builtin_add_overflow(region.origin, tile->dense ? tile->true_lb : 0, &region.origin) ||
      !hy_layout_bounds(region.layout, region.offset, bytes, &low, &high) || low < -region.origin ||
      high > last_position - region.origin)
    return hy_fail(MPI_ERR_ARG, "offset %" PRId64 " of the view lies outside any file", offset);
  if (region.layout != NULL && bytes > 0 && tile->extent < tile->true_extent)
    region.ascending &= region.offset / tile->size == (region.offset + bytes - 1) / tile->size;
  *out = region;
  return MPI_SUCCESS;
}

int hy_file_get_byte_offset(const hy_file *file, int64_t offset, int64_t *byte) {
  hy_region region;
  int err = hy_view_region(&file->view, offset, file->view.tile->size > 0, &region);
  if (err == MPI_SUCCESS) *byte = region.bytes > 0 ? hy_region_position(&region, 0) : region.origin;
  return err;
}

/* The first etype that starts after the file's last byte. */
static int end_of_view(hy_file *file, int64_t *offset) {
  const hy_view *view = &file->view;
  int64_t size = 0, bytes = 0;
  int err = hy_file_get_size(file, &size);
  *offset = 0;
  if (err != MPI_SUCCESS || view->tile->size == 0 || size <= view->displacement) return err;
  int64_t tiles = view->tile->extent > 0 ? (size - view->displacement) / view->tile->extent + 1 : 1;
  hy_region region;
  err = hy_view_region(view, 0, __builtin_mul_overflow(tiles, view->tile->size, &bytes) ? INT64_MAX : bytes,
                       &region);
  if (err == MPI_SUCCESS)
    *offset = (hy_region_before(&region, size) + view->etype_bytes - 1) / view->etype_bytes;
  return err;
}

int hy_view_seek(hy_file *file, int64_t current, int64_t offset, int whence, int64_t *out) {
  int64_t base = whence == MPI_SEEK_CUR ? current : 0, target = 0;
  int err = hy_file_check_not_sequential(file);
  if (err == MPI_SUCCESS && whence == MPI_SEEK_END) err = end_of_view(file, &base);
  if (err != MPI_SUCCESS) return err;
  if (whence != MPI_SEEK_SET && whence != MPI_SEEK_CUR && whence != MPI_SEEK_END)
    return hy_fail(MPI_ERR_ARG, "whence is %d, which is none of the MPI_SEEK_ constants", whence);
  if (__builtin_add_overflow(base, offset, &target) || target < 0)
    return hy_fail(MPI_ERR_ARG, "offset %" PRId64 " from position %" PRId64 " leaves the view", offset, base);
  *out = target;
  return MPI_SUCCESS;
}

int hy_file_seek(hy_file *file, int64_t offset, int whence) {
  return hy_view_seek(file, file->position, offset, whence, &file->position);
}

int hy_file_get_position(const hy_file *file, int64_t *offset) {
  *offset = file->position;
  return hy_file_check_not_sequential(file);
}
