#include "gpu/work/layouts.h"

#include <stdlib.h>

#include "runtime/base/error.h"

/* The layouts of one launch are all among the newest FEWEST. */
enum { FEWEST = 2 * HY_REDUCE_WAYS, MOST = 1024, MOST_BYTES = 32 << 20, BUCKETS = 512 };

typedef struct entry {
  hy_link link;
  struct entry *next; /* in its bucket */
  uint64_t hash;
  int64_t bytes;
  hy_span copy;
  hy_completion unused;
} entry;

typedef struct hy_layout_cache {
  hy_link entries; /* least recently used first */
  entry *buckets[BUCKETS];
  int64_t count, bytes;
} cache;

static void destroy(hy_completion *unused, __attribute__((unused)) int err) {
  entry *e = HY_CONTAINER(unused, entry, unused);
  hy_gpu_scratch_release(&e->copy);
  free(e);
}

static void evict_oldest(hy_gpu_queue *queue) {
  cache *c = queue->layouts;
  entry *e = HY_CONTAINER(c->entries.next, entry, link), **at = &c->buckets[e->hash % BUCKETS];
  while (*at != e) at = &(*at)->next;
  *at = e->next;
  hy_list_remove(&e->link);
  c->count--;
  c->bytes -= e->bytes;
  hy_gpu_queue_wait(queue, &e->unused);
}

static HY_COLD int upload(hy_gpu_queue *queue, const hy_layout *layout, entry **out) {
  cache *c = queue->layouts;
  hy_span copy;
  int err = hy_gpu_scratch_acquire(queue->device, layout->bytes, &copy);
  if (err != MPI_SUCCESS) return err;
  /* The source is pageable, so this may wait for the queue's stream, but never for anything outside it. */
  err = HY_CUDA_ON(queue->device, cuMemcpyAsync, (CUdeviceptr)copy.base, (CUdeviceptr)layout, layout->bytes,
                   queue->stream->handle);
  if (err != MPI_SUCCESS) {
    hy_gpu_scratch_release(&copy);
    return err;
  }
  entry *e = hy_allocate_or_abort(sizeof *e), **bucket = &c->buckets[layout->hash % BUCKETS];
  *e = (entry){
      .next = *bucket, .hash = layout->hash, .bytes = layout->bytes, .copy = copy, .unused = {destroy}};
  *bucket = *out = e;
  hy_list_append(&c->entries, &e->link);
  c->count++;
  c->bytes += e->bytes;
  while (c->count > MOST || (c->count > FEWEST && c->bytes > MOST_BYTES)) evict_oldest(queue);
  return MPI_SUCCESS;
}

int hy_gpu_layout(hy_gpu_queue *queue, const hy_layout *layout, const hy_layout **out) {
  if (queue->layouts == NULL) {
    queue->layouts = hy_allocate_or_abort(sizeof(cache));
    hy_list_init(&queue->layouts->entries);
  }
  entry *e = queue->layouts->buckets[layout->hash % BUCKETS];
  while (e != NULL && (e->hash != layout->hash || e->bytes != layout->bytes)) e = e->next;
  int err = e != NULL ? MPI_SUCCESS : upload(queue, layout, &e);
  if (err != MPI_SUCCESS) return err;
  hy_list_remove(&e->link);
  hy_list_append(&queue->layouts->entries, &e->link);
  *out = (const hy_layout *)e->copy.base;
  return MPI_SUCCESS;
}
