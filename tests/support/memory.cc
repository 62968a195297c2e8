#include "tests/support/memory.h"

#include <dlfcn.h>
#include <gtest/gtest.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "config.h"

namespace {

constexpr size_t kGuardBytes = 256;  // keeps the alignment that cudaMalloc promises
constexpr char kGuardValue = 0x5a;

// The driver's calls take only integers and pointers, so a build without cuda.h can spell them too.
template <typename... Arguments>
int try_driver(const char *name, Arguments... arguments) {
  static void *const library = HALYARD_HAVE_GPU ? dlopen("libcuda.so.1", RTLD_NOW) : nullptr;
  void *function = library != nullptr ? dlsym(library, name) : nullptr;
  return function != nullptr ? reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) : -1;
}

template <typename... Arguments>
void driver(const char *name, Arguments... arguments) {
  int result = try_driver(name, arguments...);
  if (result == 0) return;
  std::fprintf(stderr, "%s failed with CUDA error %d\n", name, result);
  std::abort();
}

// As the CUDA runtime does, a thread that chose no device gets the first.
void need_context() {
  void *context = nullptr;
  driver("cuInit", 0U);
  driver("cuCtxGetCurrent", &context);
  if (context != nullptr) return;
  driver("cuDevicePrimaryCtxRetain", &context, 0);
  driver("cuCtxSetCurrent", context);
}

char *allocate(Memory memory, size_t bytes) {
  if (memory == Memory::host) return new char[bytes];
  char *address = nullptr;
  need_context();
  driver("cuMemAlloc_v2", &address, bytes);
  return address;
}

void release(Memory memory, char *address) {
  if (memory == Memory::host)
    delete[] address;
  else
    driver("cuMemFree_v2", address);
}

// A copy to the device may return before it lands, hence the wait.
void copy(Memory memory, void *to, const void *from, size_t bytes) {
  if (bytes == 0) return;
  if (memory == Memory::host) {
    std::memcpy(to, from, bytes);
    return;
  }
  need_context();
  driver("cuMemcpy", to, from, bytes);
  driver("cuStreamSynchronize", static_cast<void *>(nullptr));
}

std::vector<Memory> find_memory_kinds() {
  int devices = 0;
  if (try_driver("cuInit", 0U) == 0) driver("cuDeviceGetCount", &devices);
  if (devices == 0) return {Memory::host};
  return {Memory::host, Memory::device};
}

}  // namespace

std::ostream &operator<<(std::ostream &out, Memory memory) {
  return out << (memory == Memory::host ? "host" : "device");
}

const std::vector<Memory> &memory_kinds() {
  static const std::vector<Memory> kinds = find_memory_kinds();
  return kinds;
}

Block::Block(Memory memory, size_t bytes)
    : memory_(memory), bytes_(bytes), data_(allocate(memory, bytes + 2 * kGuardBytes) + kGuardBytes) {
  const std::vector<char> guard(kGuardBytes, kGuardValue);
  copy(memory_, data_ - kGuardBytes, guard.data(), kGuardBytes);
  copy(memory_, data_ + bytes_, guard.data(), kGuardBytes);
}

Block::~Block() {
  std::vector<char> before(kGuardBytes), after(kGuardBytes);
  copy(memory_, before.data(), data_ - kGuardBytes, kGuardBytes);
  copy(memory_, after.data(), data_ + bytes_, kGuardBytes);
  const std::vector<char> guard(kGuardBytes, kGuardValue);
  EXPECT_TRUE(before == guard) << "bytes before a " << memory_ << " block of " << bytes_ << " changed";
  EXPECT_TRUE(after == guard) << "bytes after a " << memory_ << " block of " << bytes_ << " changed";
  release(memory_, data_ - kGuardBytes);
}

void Block::write(const void *from) { copy(memory_, data_, from, bytes_); }

void Block::read(void *to) const { copy(memory_, to, data_, bytes_); }
