#include "coll/stream/program.h"

#include <stdlib.h>
#include <string.h>

#include "coll/schedule.h"

typedef struct owned {
  void (*release)(void *thing);
  void *thing;
} owned;

typedef struct uploaded_layout {
  const hy_layout *on_host, *on_device;
} uploaded_layout;

static hy_link retired = HY_LIST_INIT(retired), holding = HY_LIST_INIT(holding);

static bool poll_retired(hy_poller *self) {
  (void)self;
  return hy_programs_sweep();
}
static hy_poller poller = {.poll = poll_retired};

static void append_all(hy_bytes *to, const hy_bytes *from) {
  hy_bytes_append(to, hy_bytes_front(from), hy_bytes_size(from));
}

void hy_phase_merge(hy_phase *to, const hy_phase *from) {
  append_all(&to->before, &from->before);
  append_all(&to->after, &from->after);
  append_all(&to->ends, &from->ends);
  append_all(&to->sides, &from->sides);
  append_all(&to->partners, &from->partners);
  append_all(&to->relayed, &from->relayed);
}

void hy_phase_deinit(hy_phase *phase) {
  hy_bytes_free(&phase->before);
  hy_bytes_free(&phase->after);
  hy_bytes_free(&phase->ends);
  hy_bytes_free(&phase->sides);
  hy_bytes_free(&phase->partners);
  hy_bytes_free(&phase->relayed);
}

static void on_copied(hy_completion *copied, int err) {
  hy_program *program = HY_CONTAINER(copied, hy_program, copied);
  hy_error_note(&program->err, &program->cause, err);
  program->busy--;
}

hy_program *hy_program_create(hy_stream *stream, int device, bool once) {
  hy_programs_sweep();
  hy_program *program = hy_allocate_or_abort(sizeof *program);
  *program = (hy_program){.stream = stream, .device = device, .copied = {on_copied}};
  hy_list_init(&program->areas);
  hy_list_init(&program->staging);
  hy_program_add_phase(program);
  if (stream == NULL) return program;
  hy_object_acquire(&stream->object);
  program->device = hy_device->stream_work->device_of(stream->cuda);
  program->transient = once && !hy_device->stream_work->is_capturing(stream->cuda);
  return program;
}

void hy_program_add_phase(hy_program *program) {
  hy_phase empty = {0};
  HY_APPEND(program->phases, empty);
}

void hy_program_pass_on_staging(hy_program *program) {
  if (program->transient) hy_areas_move(&program->stream->spare_areas, &program->staging);
}

static void allow_frees(hy_program *program) {
  if (!program->holds_frees) return;
  program->holds_frees = false;
  hy_list_remove(&program->holding_link);
  hy_device->stream_work->count_remote_wait(false);
}

static bool poll_holding(hy_poller *self) {
  HY_LIST_EACH (link, &holding) {
    hy_program *program = HY_CONTAINER(link, hy_program, holding_link);
    if (!program->started && hy_program_is_unused(program)) allow_frees(program);
  }
  if (hy_list_empty(&holding)) hy_poller_remove(self);
  return false;
}

void hy_program_begin_queueing(hy_program *program) {
  static hy_poller holding_poller = {.poll = poll_holding};
  program->busy++;
  if (!program->has_mailbox || program->holds_frees) return;
  program->holds_frees = true;
  hy_list_append(&holding, &program->holding_link);
  hy_poller_add(&holding_poller);
  hy_device->stream_work->count_remote_wait(true);
}

void hy_program_end_queueing(hy_program *program, bool waited) {
  program->busy--;
  program->started = !waited;
}

static void destroy(hy_program *program) {
  allow_frees(program);
  for (int i = HY_COUNT(owned, program->owned); i-- > 0;) {
    const owned *item = &HY_ITEMS(owned, program->owned)[i];
    item->release(item->thing);
  }
  for (int i = 0; i < HY_COUNT(hy_phase, program->phases); i++)
    hy_phase_deinit(&HY_ITEMS(hy_phase, program->phases)[i]);
  hy_program_pass_on_staging(program); /* earlier work of the stream may still use it */
  hy_areas_release(&program->staging);
  hy_areas_release(&program->areas);
  hy_bytes_free(&program->phases);
  hy_bytes_free(&program->setup);
  hy_bytes_free(&program->layouts);
  hy_bytes_free(&program->owned);
  if (program->stream != NULL) hy_object_release(&program->stream->object);
  free(program);
}

bool hy_program_is_unused(const hy_program *program) {
  return program->busy == 0 &&
         (program->stream == NULL || hy_device->stream_work->has_ended(program->stream->cuda, &program->use));
}

void hy_program_retire(hy_program *program) {
  hy_lock_merge();
  if (hy_program_is_unused(program)) {
    destroy(program);
    return;
  }
  hy_list_append(&retired, &program->link);
  hy_poller_add(&poller);
}

/* Destroying one program may retire another, so the unused ones are set aside first. */
bool hy_programs_sweep(void) {
  if (hy_list_empty(&retired)) return false;
  hy_link unused = HY_LIST_INIT(unused);
  HY_LIST_EACH (link, &retired) {
    if (!hy_program_is_unused(HY_CONTAINER(link, hy_program, link))) continue;
    hy_list_remove(link);
    hy_list_append(&unused, link);
  }
  if (hy_list_empty(&retired)) hy_poller_remove(&poller);
  bool any = !hy_list_empty(&unused);
  HY_LIST_EACH (link, &unused) destroy(HY_CONTAINER(link, hy_program, link));
  return any;
}

void hy_program_own(hy_program *program, void (*release)(void *), void *thing) {
  owned item = {release, thing};
  HY_APPEND(program->owned, item);
}

void hy_program_hold(hy_program *program, hy_object *object) {
  hy_object_acquire(object);
  hy_program_own(program, hy_schedule_release_object, object);
}

bool hy_program_reaches(const hy_program *program, hy_memory memory) {
  return hy_memory_on_device(memory) && memory.device == program->device &&
         (program->stream == NULL || !hy_device->lacks_kernels(program->device));
}

int hy_program_reserve(hy_program *program, hy_area_kind kind, int64_t bytes, hy_span *out) {
  return hy_area_acquire(&program->areas, NULL, kind, program->device, bytes, out);
}

int hy_program_reserve_staging(hy_program *program, hy_area_kind kind, int64_t bytes, hy_span *out) {
  hy_link *spares = program->transient ? &program->stream->spare_areas : NULL;
  return hy_area_acquire(&program->staging, spares, kind, program->device, bytes, out);
}

int hy_program_upload(hy_program *program, const void *data, int64_t bytes, void **out) {
  hy_stream_copy copy = {.bytes = bytes};
  int err = hy_program_reserve(program, HY_AREA_PINNED, bytes, &copy.from.span);
  if (err == MPI_SUCCESS) err = hy_program_reserve(program, HY_AREA_DEVICE, bytes, &copy.to.span);
  if (err != MPI_SUCCESS) return err;
  memcpy(copy.from.span.base, data, bytes);
  HY_APPEND(program->setup, copy);
  *out = copy.to.span.base;
  return MPI_SUCCESS;
}

int hy_program_span(hy_program *program, hy_span span, hy_stream_span *out) {
  *out = (hy_stream_span){.span = span};
  if (span.layout == NULL || program->stream == NULL) return MPI_SUCCESS;
  for (int i = 0; i < HY_COUNT(uploaded_layout, program->layouts) && out->layout == NULL; i++) {
    const uploaded_layout *known = &HY_ITEMS(uploaded_layout, program->layouts)[i];
    if (known->on_host == span.layout) out->layout = known->on_device;
  }
  if (out->layout != NULL) return MPI_SUCCESS;
  void *copy = NULL;
  int err = hy_program_upload(program, span.layout, span.layout->bytes, &copy);
  if (err != MPI_SUCCESS) return err;
  uploaded_layout made = {span.layout, copy};
  HY_APPEND(program->layouts, made);
  out->layout = copy;
  return MPI_SUCCESS;
}

int hy_program_add_copy(hy_program *program, hy_bytes *copies, hy_span to, hy_span from, int64_t bytes,
                        const int64_t *limit) {
  hy_stream_copy copy = {.bytes = bytes, .limit = limit};
  int err = hy_program_span(program, to, &copy.to);
  if (err == MPI_SUCCESS) err = hy_program_span(program, from, &copy.from);
  if (err == MPI_SUCCESS && bytes > 0) HY_APPEND(*copies, copy);
  return err;
}

int hy_program_stage(hy_program *program, const hy_buffer *data, bool sending, bool on_gpu,
                     const int64_t *limit, hy_buffer *out) {
  *out = *data;
  out->ordered = true;
  bool in_place = on_gpu && hy_buffer_contiguous(data) && data->memory.kind == HY_MEMORY_DEVICE;
  if (data->bytes == 0 || !hy_program_reaches(program, data->memory) || in_place) return MPI_SUCCESS;
  hy_span own = hy_buffer_span(data, 0), staged;
  int err =
      hy_program_reserve_staging(program, on_gpu ? HY_AREA_DEVICE : HY_AREA_PINNED, data->bytes, &staged);
  if (err != MPI_SUCCESS) return err;
  *out = hy_buffer_in(staged.memory, staged.base, data->bytes, hy_type_byte);
  out->ordered = true;
  hy_phase *phase = hy_program_last_phase(program);
  return sending ? hy_program_add_copy(program, &phase->before, staged, own, data->bytes, limit)
                 : hy_program_add_copy(program, &phase->after, own, staged, data->bytes, limit);
}

int hy_program_set_up(hy_program *program) {
  if (hy_bytes_size(&program->setup) == 0) return MPI_SUCCESS;
  const hy_stream_work *work = hy_device->stream_work;
  hy_user_stream *cuda = program->stream->cuda;
  int err = work->start(cuda, HY_ITEMS(hy_stream_copy, program->setup),
                        HY_COUNT(hy_stream_copy, program->setup), NULL, 0);
  if (err == MPI_SUCCESS) err = work->note_uses(cuda, (hy_stream_use *[]){&program->use}, 1);
  if (err == MPI_SUCCESS && !work->is_capturing(cuda)) hy_bytes_free(&program->setup);
  return err;
}

void hy_program_begin_copies(hy_program *program, const hy_bytes *copies) {
  for (int i = 0; i < HY_COUNT(hy_stream_copy, *copies); i++) {
    const hy_stream_copy *copy = &HY_ITEMS(hy_stream_copy, *copies)[i];
    int64_t bytes = copy->limit != NULL ? hy_min(*copy->limit, copy->bytes) : copy->bytes;
    program->busy++;
    hy_completion_follow(&program->copied,
                         hy_copy(&copy->to.span, &copy->from.span, bytes, &program->copied));
  }
}

int hy_program_copy_now(hy_program *program, const hy_bytes *copies) {
  program->err = MPI_SUCCESS;
  hy_program_begin_copies(program, copies);
  HY_WAIT_UNTIL(program->busy == 0);
  return hy_error_recall(program->err, &program->cause);
}
