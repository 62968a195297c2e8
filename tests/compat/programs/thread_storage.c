/* A library with more static thread-local storage than the loader keeps spare, as jemalloc has. */
static __thread __attribute__((tls_model("initial-exec"))) char storage[100000];

char *own_storage(void) { return storage; }
