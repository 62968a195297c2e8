/* libucp.so.0 with CUDA support: the machine's own UCX, which is given the places where the stand-in keeps
 * device memory. It adds what a UCX with CUDA needs and does on hardware: device memory needs a current
 * context, and its first use waits for the whole GPU. With STANDIN_RDMA=1 it also lists an RDMA device. Only
 * tests that ask for it have it on the loader's path. */
#include "transports/ucx/ucx.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "tests/standin/machine.h"
#include "tests/standin/standin.h"

static void *find_real(const char *name) {
  void *library = dlopen(REAL_UCX, RTLD_NOW | RTLD_NODELETE);
  if (library == NULL) report("cannot load %s", dlerror());
  return dlsym(library, name);
}
#define REAL(name) ((__typeof__(name) *)find_real(#name))

/* Returns where UCX can touch the bytes. */
static void *translate(const void *address, size_t bytes, bool moves) {
  static bool started;
  void *storage = standin_device_storage(address, bytes);
  if (storage == NULL) return (void *)address;
  CUcontext context = NULL;
  if (cuCtxGetCurrent(&context) != CUDA_SUCCESS || context == NULL)
    report("UCX was given device memory without a context");
  if (!started) cuCtxSynchronize();
  started = true;
  if (moves) standin_adjust("network device bytes", (long)bytes);
  return storage;
}

/* With a datatype, the buffer is a description of host data. */
static void *translate_buffer(const void *buffer, size_t bytes, const ucp_request_param_t *parameters) {
  return (parameters->op_attr_mask & UCP_OP_ATTR_FIELD_DATATYPE) != 0 ? (void *)buffer
                                                                      : translate(buffer, bytes, true);
}

static ucs_status_t context_query(ucp_context_h context, ucp_context_attr_t *attributes) {
  ucs_status_t status = REAL(ucp_context_query)(context, attributes);
  attributes->memory_types |= UCS_BIT(UCS_MEMORY_TYPE_CUDA);
  return status;
}

static void print_context(ucp_context_h context, FILE *stream) {
  REAL(ucp_context_print_info)(context, stream);
  if (machine_number("STANDIN_RDMA", 0) != 0) fputs("# resource: rc_verbs/standin:1\n", stream);
}

static ucs_status_ptr_t send_message(ucp_ep_h endpoint, unsigned id, const void *header, size_t header_bytes,
                                     const void *buffer, size_t bytes,
                                     const ucp_request_param_t *parameters) {
  return REAL(ucp_am_send_nbx)(endpoint, id, header, header_bytes,
                               translate_buffer(buffer, bytes, parameters), bytes, parameters);
}

static ucs_status_ptr_t receive_data(ucp_worker_h worker, void *token, void *buffer, size_t bytes,
                                     const ucp_request_param_t *parameters) {
  return REAL(ucp_am_recv_data_nbx)(worker, token, translate_buffer(buffer, bytes, parameters), bytes,
                                    parameters);
}

/* Peers name registered device memory by its device address, so keys carry the distance from there to its
 * storage. One registration is mapped and packed at a time. */
static __thread uint64_t latest_shift;

typedef struct shifted_key {
  ucp_rkey_h real;
  uint64_t shift;
} shifted_key;

static ucs_status_t map_memory(ucp_context_h context, const ucp_mem_map_params_t *parameters,
                               ucp_mem_h *out) {
  ucp_mem_map_params_t translated = *parameters;
  translated.address = translate(parameters->address, parameters->length, false);
  latest_shift = (uintptr_t)translated.address - (uintptr_t)parameters->address;
  return REAL(ucp_mem_map)(context, &translated, out);
}

static ucs_status_t pack_key(ucp_context_h context, ucp_mem_h memory, void **packed, size_t *bytes) {
  void *real = NULL;
  ucs_status_t status = REAL(ucp_rkey_pack)(context, memory, &real, bytes);
  if (status != UCS_OK) return status;
  *packed = malloc(sizeof latest_shift + *bytes);
  if (*packed == NULL) report("out of host memory");
  memcpy(*packed, &latest_shift, sizeof latest_shift);
  memcpy((char *)*packed + sizeof latest_shift, real, *bytes);
  *bytes += sizeof latest_shift;
  REAL(ucp_rkey_buffer_release)(real);
  return UCS_OK;
}

static ucs_status_t unpack_key(ucp_ep_h endpoint, const void *packed, ucp_rkey_h *out) {
  shifted_key key;
  memcpy(&key.shift, packed, sizeof key.shift);
  ucs_status_t status =
      REAL(ucp_ep_rkey_unpack)(endpoint, (const char *)packed + sizeof key.shift, &key.real);
  if (status != UCS_OK) return status;
  shifted_key *kept = malloc(sizeof key);
  if (kept == NULL) report("out of host memory");
  *kept = key;
  *out = (ucp_rkey_h)kept;
  return UCS_OK;
}

static void destroy_key(shifted_key *key) {
  REAL(ucp_rkey_destroy)(key->real);
  free(key);
}

static ucs_status_ptr_t put(ucp_ep_h endpoint, const void *buffer, size_t bytes, uint64_t address,
                            const shifted_key *key, const ucp_request_param_t *parameters) {
  return REAL(ucp_put_nbx)(endpoint, translate_buffer(buffer, bytes, parameters), bytes, address + key->shift,
                           key->real, parameters);
}

static ucs_status_ptr_t get(ucp_ep_h endpoint, void *buffer, size_t bytes, uint64_t address,
                            const shifted_key *key, const ucp_request_param_t *parameters) {
  return REAL(ucp_get_nbx)(endpoint, translate_buffer(buffer, bytes, parameters), bytes, address + key->shift,
                           key->real, parameters);
}

/* Without a card that has them, UCX makes atomic operations with the CPU, which faults on device memory. */
static ucs_status_ptr_t apply_atomic(ucp_ep_h endpoint, ucp_atomic_op_t op, const void *buffer, size_t count,
                                     uint64_t address, const shifted_key *key,
                                     const ucp_request_param_t *parameters) {
  if (key->shift != 0) report("UCX was asked for an atomic operation on device memory");
  return REAL(ucp_atomic_op_nbx)(endpoint, op, buffer, count, address, key->real, parameters);
}

static void *choose(const char *name) {
  static const struct {
    const char *name;
    void *function;
  } replaced[] = {{"ucp_context_query", context_query},
                  {"ucp_context_print_info", print_context},
                  {"ucp_am_send_nbx", send_message},
                  {"ucp_am_recv_data_nbx", receive_data},
                  {"ucp_mem_map", map_memory},
                  {"ucp_rkey_pack", pack_key},
                  {"ucp_rkey_buffer_release", free},
                  {"ucp_ep_rkey_unpack", unpack_key},
                  {"ucp_rkey_destroy", destroy_key},
                  {"ucp_atomic_op_nbx", apply_atomic},
                  {"ucp_put_nbx", put},
                  {"ucp_get_nbx", get}};
  for (size_t i = 0; i < HY_LENGTH(replaced); i++)
    if (strcmp(replaced[i].name, name) == 0) return replaced[i].function;
  return find_real(name);
}

/* Each call that Halyard makes is chosen when it is looked up. */
#define EXPORT(name)                                                                           \
  __attribute__((used)) static __typeof__(name) *choose_##name(void) { return choose(#name); } \
  HY_EXPORT __typeof__(name) name __attribute__((ifunc("choose_" #name)));
HY_UCX_CALLS(EXPORT)
