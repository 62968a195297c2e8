// The stand-in is useful only if it fails where hardware would. These tests hold it to that.
#include <gtest/gtest.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "tests/support/gpu.h"

namespace {

class Standin : public testing::Test {
 protected:
  void SetUp() override {
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    ASSERT_CUDA(use_device(0));
    ASSERT_CUDA(cuMemAlloc(&device_, 4096));
    ASSERT_CUDA(cuMemHostAlloc(reinterpret_cast<void **>(&pinned_), 4096, 0));
    ASSERT_CUDA(cuStreamCreate(&blocking_, CU_STREAM_DEFAULT));
    ASSERT_CUDA(cuStreamCreate(&apart_, CU_STREAM_NON_BLOCKING));
    ASSERT_CUDA(slow_fill(nullptr, words(), 1, 1, 0));
    ASSERT_CUDA(cuCtxSynchronize());
    *pinned_ = 0;
  }
  void TearDown() override {
    ASSERT_CUDA(cuMemFree(device_));
    ASSERT_CUDA(cuMemFreeHost(pinned_));
    ASSERT_CUDA(cuStreamDestroy(blocking_));
    ASSERT_CUDA(cuStreamDestroy(apart_));
  }

  int *words() const { return reinterpret_cast<int *>(device_); }
  CUdeviceptr flag() const { return reinterpret_cast<CUdeviceptr>(pinned_); }
  void raise_flag(int value) { __atomic_store_n(pinned_, value, __ATOMIC_RELEASE); }
  static int read(CUdeviceptr address, CUstream stream) {
    int value = 0;
    EXPECT_EQ(cuMemcpyDtoHAsync(&value, address, sizeof value, stream), CUDA_SUCCESS);
    return value;
  }
  static void fill_and_wait(int *address, size_t count) {
    slow_fill(nullptr, address, count, 1, 0);
    cuCtxSynchronize();
  }

  CUdeviceptr device_ = 0;
  int *pinned_ = nullptr;
  CUstream blocking_ = nullptr, apart_ = nullptr;
};

TEST_F(Standin, FaultsWhereHardwareDoes) {
  int pageable = 0;
  EXPECT_DEATH(*static_cast<volatile int *>(words()) = 1, "");
  EXPECT_DEATH(fill_and_wait(&pageable, 1), "pageable host memory");
  EXPECT_DEATH(fill_and_wait(words(), 1025), "not mapped");
  EXPECT_DEATH((use_device(1), fill_and_wait(words(), 1)), "without access");
  EXPECT_EQ(cuMemcpyDtoH(pinned_, device_ + 4093, 4), CUDA_ERROR_INVALID_VALUE);
}

TEST_F(Standin, OrdersOnlyBlockingStreamsAfterTheDefaultStream) {
  ASSERT_CUDA(cuStreamWaitValue32(nullptr, flag(), 1, CU_STREAM_WAIT_VALUE_GEQ));
  ASSERT_CUDA(cuMemsetD32(device_, 2, 1));
  EXPECT_EQ(read(device_, apart_), 1);
  raise_flag(1);
  EXPECT_EQ(read(device_, blocking_), 2);

  ASSERT_CUDA(slow_fill(blocking_, words(), 1, 3, 1000));
  EXPECT_EQ(read(device_, nullptr), 3);
}

TEST_F(Standin, OrdersStreamsByEvents) {
  CUevent event;
  ASSERT_CUDA(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
  ASSERT_CUDA(cuStreamWaitValue32(blocking_, flag(), 1, CU_STREAM_WAIT_VALUE_EQ));
  ASSERT_CUDA(slow_fill(blocking_, words(), 1, 2, 1000));
  ASSERT_CUDA(cuEventRecord(event, blocking_));
  for (int i = 0; i < 3; i++) EXPECT_EQ(cuEventQuery(event), CUDA_ERROR_NOT_READY);
  ASSERT_CUDA(cuStreamWaitEvent(apart_, event, 0));
  raise_flag(1);
  EXPECT_EQ(read(device_, apart_), 2);
  EXPECT_EQ(cuEventQuery(event), CUDA_SUCCESS);
  ASSERT_CUDA(cuEventDestroy(event));
}

TEST_F(Standin, GoesOnWhileTheHostPollsMemory) {
  std::atomic<bool> called{false};
  ASSERT_CUDA(cuLaunchHostFunc(
      apart_, [](void *flag) { *static_cast<std::atomic<bool> *>(flag) = true; }, &called));
  ASSERT_CUDA(cuStreamWriteValue32(apart_, flag(), 7, 0));
  while (__atomic_load_n(pinned_, __ATOMIC_ACQUIRE) != 7) std::this_thread::yield();
  EXPECT_TRUE(called);
}

TEST_F(Standin, ReusesAddressesUnderNewIds) {
  unsigned long long before = 0, after = 0;
  CUdeviceptr first = device_;
  ASSERT_CUDA(cuPointerGetAttribute(&before, CU_POINTER_ATTRIBUTE_BUFFER_ID, device_));
  ASSERT_CUDA(cuMemFree(device_));
  ASSERT_CUDA(cuMemAlloc(&device_, 4096));
  ASSERT_CUDA(cuPointerGetAttribute(&after, CU_POINTER_ATTRIBUTE_BUFFER_ID, device_));
  EXPECT_EQ(device_, first);
  EXPECT_NE(after, before);
}

TEST_F(Standin, SharesNoPoolManagedOrVirtualMemory) {
  constexpr size_t kChunk = 2 << 20;
  CUdeviceptr pooled, managed, chunks;
  ASSERT_CUDA(cuMemAllocAsync(&pooled, 64, apart_));
  ASSERT_CUDA(cuMemAllocManaged(&managed, 64, CU_MEM_ATTACH_GLOBAL));
  ASSERT_CUDA(cuMemAddressReserve(&chunks, 2 * kChunk, 0, 0, 0));
  CUmemAllocationProp properties = {};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  for (size_t offset : {size_t{0}, kChunk}) {
    CUmemGenericAllocationHandle chunk;
    ASSERT_CUDA(cuMemCreate(&chunk, kChunk, &properties, 0));
    ASSERT_CUDA(cuMemMap(chunks + offset, kChunk, 0, chunk, 0));
    ASSERT_CUDA(cuMemRelease(chunk));
  }
  CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  ASSERT_CUDA(cuMemSetAccess(chunks, 2 * kChunk, &access, 1));

  for (CUdeviceptr address : {pooled, managed, chunks + kChunk - 4}) {
    CUipcMemHandle handle;
    EXPECT_EQ(cuIpcGetMemHandle(&handle, address), CUDA_ERROR_INVALID_VALUE);
    ASSERT_CUDA(slow_fill(apart_, reinterpret_cast<int *>(address), 2, 5, 0));
    EXPECT_EQ(read(address + 4, apart_), 5);
  }
  ASSERT_CUDA(cuMemFreeAsync(pooled, apart_));
  ASSERT_CUDA(cuMemFree(managed));
  ASSERT_CUDA(cuMemUnmap(chunks, 2 * kChunk));
  ASSERT_CUDA(cuMemAddressFree(chunks, 2 * kChunk));
}

TEST_F(Standin, ReplaysAGraphAndKeepsItsObjects) {
  std::atomic<bool> destroyed{false};
  CUgraph graph;
  CUgraphExec executable;
  CUuserObject object;
  ASSERT_CUDA(cuStreamBeginCapture(apart_, CU_STREAM_CAPTURE_MODE_GLOBAL));
  ASSERT_CUDA(cuMemcpyAsync(device_, flag(), 4, apart_));
  ASSERT_CUDA(cuStreamEndCapture(apart_, &graph));
  ASSERT_CUDA(cuUserObjectCreate(
      &object, &destroyed, [](void *flag) { *static_cast<std::atomic<bool> *>(flag) = true; }, 1,
      CU_USER_OBJECT_NO_DESTRUCTOR_SYNC));
  ASSERT_CUDA(cuGraphRetainUserObject(graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE));
  ASSERT_CUDA(cuGraphInstantiate(&executable, graph, 0));
  ASSERT_CUDA(cuGraphDestroy(graph));
  EXPECT_EQ(read(device_, apart_), 1);
  for (int value : {2, 3}) {
    raise_flag(value);
    ASSERT_CUDA(cuGraphLaunch(executable, apart_));
    EXPECT_EQ(read(device_, apart_), value);
  }
  EXPECT_FALSE(destroyed);
  ASSERT_CUDA(cuGraphExecDestroy(executable));
  while (!destroyed) std::this_thread::yield();
}

TEST_F(Standin, SpoilsACaptureOnAForbiddenCall) {
  const struct {
    CUresult (*call)();
    CUresult want;
  } cases[] = {
      {[] { return cuMemsetD8(0, 0, 0); }, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT},
      {[] {
         CUdeviceptr address;
         return cuMemAlloc(&address, 1);
       },
       CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED},
  };
  for (const auto &c : cases) {
    CUgraph graph;
    ASSERT_CUDA(cuStreamBeginCapture(blocking_, CU_STREAM_CAPTURE_MODE_GLOBAL));
    EXPECT_EQ(c.call(), c.want);
    EXPECT_EQ(cuStreamEndCapture(blocking_, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  }
}

TEST_F(Standin, CountsAndFailsCallsOnRequest) {
  long before = standin_count("cuCtxSynchronize");
  standin_fail("cuCtxSynchronize", 2, CUDA_ERROR_UNKNOWN);
  for (CUresult want : {CUDA_SUCCESS, CUDA_ERROR_UNKNOWN, CUDA_SUCCESS}) EXPECT_EQ(cuCtxSynchronize(), want);
  EXPECT_EQ(standin_count("cuCtxSynchronize"), before + 3);
  CUdeviceptr address;
  EXPECT_EQ(cuMemAlloc(&address, size_t{17} << 30), CUDA_ERROR_OUT_OF_MEMORY);
}

// Offers the same address twice with other contents, and waits for an answer to each.
[[noreturn]] void export_twice(int socket) {
  use_device(0);
  for (unsigned value : {1, 2}) {
    CUdeviceptr address;
    CUipcMemHandle handle;
    char answer;
    cuMemAlloc(&address, 4);
    cuMemsetD32(address, value, 1);
    cuCtxSynchronize();
    cuIpcGetMemHandle(&handle, address);
    if (write(socket, &handle, sizeof handle) < 0 || read(socket, &answer, 1) != 1) _exit(1);
    cuMemFree(address);
  }
  _exit(0);
}

// GoogleTest runs a suite of this name first, so the fork comes before cuInit, as CUDA requires.
TEST(StandinDeathTest, KeepsAStaleMappingStale) {
  int sockets[2];
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets), 0);
  pid_t exporter = fork();
  close(sockets[exporter == 0 ? 0 : 1]);
  if (exporter == 0) export_twice(sockets[1]);
  ASSERT_CUDA(use_device(0));
  CUipcMemHandle handle;
  CUdeviceptr stale, fresh;
  int value = 0;
  ASSERT_GT(read(sockets[0], &handle, sizeof handle), 0);
  ASSERT_CUDA(cuIpcOpenMemHandle(&stale, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
  ASSERT_EQ(write(sockets[0], "", 1), 1);
  ASSERT_GT(read(sockets[0], &handle, sizeof handle), 0);
  ASSERT_CUDA(cuMemcpyDtoH(&value, stale, 4));
  EXPECT_EQ(value, 1);
  EXPECT_EQ(cuIpcOpenMemHandle(&fresh, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS),
            CUDA_ERROR_ALREADY_MAPPED);
  ASSERT_CUDA(cuIpcCloseMemHandle(stale));
  ASSERT_CUDA(cuIpcOpenMemHandle(&fresh, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
  ASSERT_CUDA(cuMemcpyDtoH(&value, fresh, 4));
  EXPECT_EQ(value, 2);
  EXPECT_EQ(standin_count("mappings"), 1);
  ASSERT_CUDA(cuIpcCloseMemHandle(fresh));
  close(sockets[0]);
  waitpid(exporter, nullptr, 0);
}

}  // namespace
