// Ints from any of CUDA's allocators, and datatypes over them.
#pragma once
#include <cstdlib>
#include <cstring>
#include <numeric>

#include "tests/support/gpu.h"
#include "tests/support/mpi_test.h"
#include "tests/support/variable.h"

#define EXPECT_CUDA(call) EXPECT_EQ(call, CUDA_SUCCESS)

using Ints = std::vector<int>;
constexpr int kMiB = (1 << 20) / sizeof(int);

inline Ints counting(size_t count, int first) {
  Ints values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

inline size_t free_device_bytes() {
  size_t free = 0, total = 0;
  EXPECT_CUDA(cuMemGetInfo(&free, &total));
  return free;
}

inline void *allocate_through_mpi() {
  MPI_Info info = MPI_INFO_NULL;
  void *memory = nullptr;
  MPI_Info_create(&info);
  MPI_Info_set(info, "halyard_memory_kind", "cuda:device");
  EXPECT_EQ(MPI_Alloc_mem(1, info, &memory), MPI_SUCCESS);
  MPI_Info_free(&info);
  return memory;
}

// Ranks 0 and 1 of every four share a GPU, unless TEST_GPU_EACH gives neighbours different ones.
inline int home_device(int rank = rank_in()) {
  return std::getenv("TEST_GPU_EACH") != nullptr ? rank : rank / 2;
}

inline bool on_one_node() {
  return std::getenv("HALYARD_TRANSPORT") == nullptr && std::getenv("HALYARD_SIMULATED_NODE_SIZE") == nullptr;
}

// Whether a test may make a stream wait for something that follows an MPI call.
inline bool kernels_may_wait() { return std::getenv("HALYARD_GPU_WAITING_KERNELS") != nullptr; }

// Whether the test can count on CUDA IPC between all ranks, and on the stand-in's counters.
inline bool counts_ipc() { return on_standin() && on_one_node(); }

class Gpu : public testing::Test {
 protected:
  void SetUp() override { ASSERT_CUDA(use_device(home_device())); }
  int rank_ = rank_in(), size_ = size_of();
  int partner_ = (rank_ ^ 1) < size_ ? rank_ ^ 1 : rank_;
};

constexpr size_t kChunkBytes = 2 << 20;

// Puts new memory of the current GPU at a reserved address.
inline void map_chunk(CUdeviceptr address) {
  CUmemAllocationProp properties = {};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  EXPECT_CUDA(cuCtxGetDevice(&properties.location.id));
  CUmemGenericAllocationHandle chunk = 0;
  EXPECT_CUDA(cuMemCreate(&chunk, kChunkBytes, &properties, 0));
  EXPECT_CUDA(cuMemMap(address, kChunkBytes, 0, chunk, 0));
  EXPECT_CUDA(cuMemRelease(chunk));
  CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  EXPECT_CUDA(cuMemSetAccess(address, kChunkBytes, &access, 1));
}

enum class From { host, pinned, device, first_gpu, other_gpu, block, pool, chunks, managed };

class Buffer {
 public:
  Buffer(From from, size_t count) : from_(from), bytes_(count * sizeof(int)) {
    EXPECT_CUDA(use_device(device()));
    allocate(bytes_ + 1);
    EXPECT_CUDA(use_device(home_device()));
  }
  Buffer(From from, const Ints &values) : Buffer(from, values.size()) { set(values); }
  Buffer(const Buffer &) = delete;
  Buffer &operator=(const Buffer &) = delete;

  ~Buffer() {
    EXPECT_CUDA(use_device(device()));
    if (from_ == From::host) {
      std::free(data());
    } else if (from_ == From::pinned) {
      EXPECT_CUDA(cuMemFreeHost(data()));
    } else if (from_ == From::chunks) {
      EXPECT_CUDA(cuMemUnmap(address_, reserved_bytes_));
      EXPECT_CUDA(cuMemAddressFree(address_, reserved_bytes_));
    } else {
      EXPECT_CUDA(cuMemFree(address_ - (from_ == From::block ? kBlockOffset : 0)));
    }
    EXPECT_CUDA(use_device(home_device()));
  }

  int *data() const { return reinterpret_cast<int *>(address_); }
  int size() const { return static_cast<int>(bytes_ / sizeof(int)); }
  void set(const Ints &values) const { copy(data(), values.data()); }
  Ints get() const {
    Ints values(size());
    copy(values.data(), data());
    return values;
  }

 private:
  static constexpr size_t kBlockOffset = 4100;

  int device() const { return from_ == From::first_gpu ? 0 : home_device() + (from_ == From::other_gpu); }

  void allocate(size_t bytes) {
    if (from_ == From::host) {
      address_ = reinterpret_cast<CUdeviceptr>(std::malloc(bytes));
    } else if (from_ == From::pinned) {
      EXPECT_CUDA(cuMemHostAlloc(reinterpret_cast<void **>(&address_), bytes, CU_MEMHOSTALLOC_PORTABLE));
    } else if (from_ == From::pool) {
      EXPECT_CUDA(cuMemAllocAsync(&address_, bytes, nullptr));
      EXPECT_CUDA(cuStreamSynchronize(nullptr));
    } else if (from_ == From::managed) {
      EXPECT_CUDA(cuMemAllocManaged(&address_, bytes, CU_MEM_ATTACH_GLOBAL));
    } else if (from_ == From::chunks) {
      map_chunks(bytes);
    } else {
      size_t offset = from_ == From::block ? kBlockOffset : 0;
      EXPECT_CUDA(cuMemAlloc(&address_, bytes + 2 * offset));
      address_ += offset;
    }
  }

  void map_chunks(size_t bytes) {
    reserved_bytes_ = (bytes + kChunkBytes - 1) / kChunkBytes * kChunkBytes;
    EXPECT_CUDA(cuMemAddressReserve(&address_, reserved_bytes_, 0, 0, 0));
    for (size_t at = 0; at < reserved_bytes_; at += kChunkBytes) map_chunk(address_ + at);
  }

  void copy(void *to, const void *from) const {
    if (from_ == From::host || from_ == From::pinned) {
      if (bytes_ > 0) std::memcpy(to, from, bytes_);
      return;
    }
    EXPECT_CUDA(use_device(device()));
    EXPECT_CUDA(cuMemcpy(reinterpret_cast<CUdeviceptr>(to), reinterpret_cast<CUdeviceptr>(from), bytes_));
    EXPECT_CUDA(cuStreamSynchronize(nullptr));
    EXPECT_CUDA(use_device(home_device()));
  }

  From from_;
  size_t bytes_, reserved_bytes_ = 0;
  CUdeviceptr address_ = 0;
};

// One element holds `count` ints and spans twice as many.
enum class Shape { contiguous, vector, indexed, subarray };

class Type {
 public:
  Type(Shape shape, int count) : places_(counting(count, 0)) {
    MPI_Datatype inner = MPI_DATATYPE_NULL;
    for (int &place : places_) {
      if (shape == Shape::vector) place *= 2;
      if (shape == Shape::indexed) place = 2 * (count - 1 - place) + __builtin_parity(place);
      if (shape == Shape::subarray) place = place / (count / 2) * count + place % (count / 2) + 1;
    }
    int sizes[] = {2, count}, subsizes[] = {2, count / 2}, starts[] = {0, 1};
    if (shape == Shape::contiguous) MPI_Type_contiguous(count, MPI_INT, &inner);
    if (shape == Shape::vector) MPI_Type_vector(count, 1, 2, MPI_INT, &inner);
    if (shape == Shape::indexed) MPI_Type_create_indexed_block(count, 1, places_.data(), MPI_INT, &inner);
    if (shape == Shape::subarray)
      MPI_Type_create_subarray(2, sizes, subsizes, starts, MPI_ORDER_C, MPI_INT, &inner);
    MPI_Type_create_resized(inner, 0, MPI_Aint{2} * count * sizeof(int), &handle_);
    MPI_Type_free(&inner);
    MPI_Type_commit(&handle_);
  }
  Type(const Type &) = delete;
  Type &operator=(const Type &) = delete;
  ~Type() { MPI_Type_free(&handle_); }
  operator MPI_Datatype() const { return handle_; }

  // An element whose ints count up from `first`, with `gap` between them.
  Ints element(int first, int gap) const {
    Ints values(2 * places_.size(), gap);
    for (int place : places_) values[place] = first++;
    return values;
  }

 private:
  Ints places_;
  MPI_Datatype handle_ = MPI_DATATYPE_NULL;
};
