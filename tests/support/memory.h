// Test data in host or device memory. The device is a real GPU or the stand-in, whichever the loader finds.
#pragma once
#include <cstddef>
#include <ostream>
#include <vector>

enum class Memory { host, device };
std::ostream &operator<<(std::ostream &out, Memory memory);

// Host, and device if this build and machine have one. Run each test body over these.
const std::vector<Memory> &memory_kinds();

// Bytes with guards on both sides; the destructor fails the test if a guard changed.
class Block {
 public:
  Block(Memory memory, size_t bytes);
  ~Block();
  Block(const Block &) = delete;
  Block &operator=(const Block &) = delete;

  char *data() const { return data_; }
  size_t bytes() const { return bytes_; }
  void write(const void *from);
  void read(void *to) const;

 private:
  Memory memory_;
  size_t bytes_;
  char *data_;
};

template <typename T>
class Array {
 public:
  Array(Memory memory, const std::vector<T> &values) : block_(memory, values.size() * sizeof(T)) {
    set(values);
  }
  T *data() const { return reinterpret_cast<T *>(block_.data()); }
  int size() const { return static_cast<int>(block_.bytes() / sizeof(T)); }
  void set(const std::vector<T> &values) { block_.write(values.data()); }
  std::vector<T> get() const {
    std::vector<T> values(block_.bytes() / sizeof(T));
    block_.read(values.data());
    return values;
  }

 private:
  Block block_;
};
