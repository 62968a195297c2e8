// Windows of every flavour and memory kind behind one interface, for the tests of one-sided communication.
#pragma once
#include <cstdlib>
#include <string>

#include "tests/support/mpi_test.h"

#define EXPECT_OK(call) EXPECT_EQ(error_text(call), "")

// The "heap" flavours expose memory from MPI_Alloc_mem.
enum class Flavor { created, created_on_heap, allocated, shared, dynamic, dynamic_on_heap };

struct Exposure {
  Flavor flavor;
  Memory memory;
};

inline std::ostream &operator<<(std::ostream &out, const Exposure &exposure) {
  static const char *const names[] = {"created", "created_on_heap", "allocated",
                                      "shared",  "dynamic",         "dynamic_on_heap"};
  return out << names[static_cast<int>(exposure.flavor)] << " window in " << exposure.memory << " memory";
}

inline bool on_one_node() {
  MPI_Comm node = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  bool whole = size_of(node) == size_of();
  MPI_Comm_free(&node);
  return whole;
}

// One exposure for each way of reaching a target.
inline std::vector<Exposure> distinct_exposures() {
  std::vector<Exposure> all = {{Flavor::allocated, Memory::host}};
  for (Memory memory : memory_kinds()) all.push_back({Flavor::dynamic, memory});
  return all;
}

inline std::vector<Exposure> all_exposures() {
  std::vector<Exposure> all = {{Flavor::created_on_heap, Memory::host},
                               {Flavor::dynamic_on_heap, Memory::host}};
  if (on_one_node()) all.push_back({Flavor::shared, Memory::host});
  for (Memory memory : memory_kinds())
    for (Flavor flavor : {Flavor::created, Flavor::allocated, Flavor::dynamic})
      all.push_back({flavor, memory});
  return all;
}

class Info {
 public:
  Info(std::initializer_list<std::pair<const char *, const char *>> pairs) {
    MPI_Info_create(&info_);
    for (const auto &pair : pairs) MPI_Info_set(info_, pair.first, pair.second);
  }
  ~Info() { MPI_Info_free(&info_); }
  Info(const Info &) = delete;
  Info &operator=(const Info &) = delete;
  operator MPI_Info() const { return info_; }

 private:
  MPI_Info info_ = MPI_INFO_NULL;
};

inline void copy_any_memory(void *to, const void *from, size_t bytes) {
  int count = static_cast<int>(bytes);
  EXPECT_OK(
      MPI_Sendrecv(from, count, MPI_BYTE, 0, 0, to, count, MPI_BYTE, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE));
}

// Every rank exposes its `values`, and errors are returned.
template <typename T>
class Window {
 public:
  Window(Exposure exposure, const std::vector<T> &values,
         const char *accumulate_ops = std::getenv("TEST_ACCUMULATE_OPS"))
      : flavor_(exposure.flavor),
        count_(values.size()),
        block_(exposure.memory, on_block() ? count_ * sizeof(T) : 0),
        starts_(size_of()) {
    Info info({{"halyard_memory_kind", exposure.memory == Memory::device ? "cuda:device" : "system"}});
    if (accumulate_ops != nullptr) MPI_Info_set(info, "accumulate_ops", accumulate_ops);
    open(info);
    MPI_Win_set_errhandler(win_, MPI_ERRORS_RETURN);
    set(values);
  }
  ~Window() {
    EXPECT_OK(MPI_Win_free(&win_));
    if (on_heap()) {
      EXPECT_OK(MPI_Free_mem(base_));
    }
  }
  Window(const Window &) = delete;
  Window &operator=(const Window &) = delete;

  operator MPI_Win() const { return win_; }
  T *data() const { return base_; }
  // The displacement of an element on that rank.
  MPI_Aint at(int rank, MPI_Aint index = 0) const {
    return dynamic() ? starts_[rank] + index * static_cast<MPI_Aint>(sizeof(T)) : index;
  }

  // Both are collective, and are for use between epochs or after a flush.
  void set(const std::vector<T> &values) {
    MPI_Barrier(MPI_COMM_WORLD);
    copy_any_memory(base_, values.data(), count_ * sizeof(T));
    MPI_Barrier(MPI_COMM_WORLD);
  }
  std::vector<T> get() const {
    std::vector<T> values(count_);
    MPI_Barrier(MPI_COMM_WORLD);
    copy_any_memory(values.data(), base_, count_ * sizeof(T));
    MPI_Barrier(MPI_COMM_WORLD);
    return values;
  }

 private:
  bool on_block() const { return flavor_ == Flavor::created || flavor_ == Flavor::dynamic; }
  bool on_heap() const { return flavor_ == Flavor::created_on_heap || flavor_ == Flavor::dynamic_on_heap; }
  bool dynamic() const { return flavor_ == Flavor::dynamic || flavor_ == Flavor::dynamic_on_heap; }

  void open(MPI_Info info) {
    auto bytes = static_cast<MPI_Aint>(count_ * sizeof(T));
    base_ = reinterpret_cast<T *>(block_.data());
    if (on_heap()) {
      ASSERT_OK(MPI_Alloc_mem(bytes, info, &base_));
    }
    if (flavor_ == Flavor::allocated) {
      ASSERT_OK(MPI_Win_allocate(bytes, sizeof(T), info, MPI_COMM_WORLD, &base_, &win_));
    } else if (flavor_ == Flavor::shared) {
      ASSERT_OK(MPI_Win_allocate_shared(bytes, sizeof(T), info, MPI_COMM_WORLD, &base_, &win_));
    } else if (!dynamic()) {
      ASSERT_OK(MPI_Win_create(base_, bytes, sizeof(T), info, MPI_COMM_WORLD, &win_));
    } else {
      ASSERT_OK(MPI_Win_create_dynamic(info, MPI_COMM_WORLD, &win_));
      ASSERT_OK(MPI_Win_attach(win_, base_, bytes));
      auto start = reinterpret_cast<MPI_Aint>(base_);
      MPI_Allgather(&start, 1, MPI_AINT, starts_.data(), 1, MPI_AINT, MPI_COMM_WORLD);
    }
  }

  Flavor flavor_;
  size_t count_;
  Block block_;
  std::vector<MPI_Aint> starts_;
  T *base_ = nullptr;
  MPI_Win win_ = MPI_WIN_NULL;
};

inline int next_rank() { return (rank_in() + 1) % size_of(); }
inline int previous_rank() { return (rank_in() + size_of() - 1) % size_of(); }
inline int last_rank() { return size_of() - 1; }

inline std::vector<int> numbered(size_t count, int first) {
  std::vector<int> values(count);
  for (int &value : values) value = first++;
  return values;
}
