/* libucp.so.0 with CUDA support: the machine's own UCX, which is given the places where the stand-in keeps
 * device memory. It adds what a UCX with CUDA needs and does on hardware: device memory needs a current
 * context, and its first use waits for the whole GPU. With STANDIN_RDMA=1 it also lists an RDMA device. Only
 * tests that ask for it have it on the loader's path. */
#include "transports/ucx/ucx.h"

#include <dlfcn.h>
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

/* A key to the translated memory would be of no use to a peer, so device memory is looked at and then
 * refused, as it is on a host without GPUDirect RDMA. */
static ucs_status_t map_memory(ucp_context_h context, const ucp_mem_map_params_t *parameters,
                               ucp_mem_h *out) {
  if (translate(parameters->address, parameters->length, false) != parameters->address)
    return UCS_ERR_UNSUPPORTED;
  return REAL(ucp_mem_map)(context, parameters, out);
}

static ucs_status_ptr_t put(ucp_ep_h endpoint, const void *buffer, size_t bytes, uint64_t address,
                            ucp_rkey_h key, const ucp_request_param_t *parameters) {
  return REAL(ucp_put_nbx)(endpoint, translate_buffer(buffer, bytes, parameters), bytes, address, key,
                           parameters);
}

static ucs_status_ptr_t get(ucp_ep_h endpoint, void *buffer, size_t bytes, uint64_t address, ucp_rkey_h key,
                            const ucp_request_param_t *parameters) {
  return REAL(ucp_get_nbx)(endpoint, translate_buffer(buffer, bytes, parameters), bytes, address, key,
                           parameters);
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
                  {"ucp_put_nbx", put},
                  {"ucp_get_nbx", get}};
  for (size_t i = 0; i < HY_LENGTH(replaced); i++)
    if (strcmp(replaced[i].name, name) == 0) return replaced[i].function;
  return find_real(name);
}

/* Each call that Halyard makes is chosen when it is looked up. */
#define EXPORT(name)                                                     \
  static __typeof__(name) *choose_##name(void) { return choose(#name); } \
  HY_EXPORT __typeof__(name) name __attribute__((ifunc("choose_" #name)));
HY_UCX_CALLS(EXPORT)
