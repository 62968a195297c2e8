// A message buffer of ints, dense or with a gap after each, that knows what it should hold.
#pragma once
#include <algorithm>

#include "tests/support/mpi_test.h"

struct Shape {
  Memory memory;
  int stride;
};

inline std::vector<Shape> shapes() {
  std::vector<Shape> all;
  for (Memory memory : memory_kinds()) all.insert(all.end(), {{memory, 1}, {memory, 2}});
  return all;
}

class Payload {
 public:
  static constexpr int kBlank = -1;

  Payload(Shape shape, int elements, int seed = kBlank)
      : count(elements), stride_(shape.stride), array_(shape.memory, contents(seed, elements)) {
    MPI_Type_create_resized(MPI_INT, 0, stride_ * static_cast<MPI_Aint>(sizeof(int)), &type);
    MPI_Type_commit(&type);
  }
  ~Payload() { MPI_Type_free(&type); }

  int *data() const { return array_.data(); }
  void fill(int seed) { array_.set(contents(seed, count)); }
  // Whether the first `filled` elements come from `seed`, with all else untouched.
  bool holds(int seed, int filled) const { return array_.get() == contents(seed, filled); }
  bool holds(int seed) const { return holds(seed, count); }

  const int count;
  MPI_Datatype type = MPI_DATATYPE_NULL;

 private:
  std::vector<int> contents(int seed, int filled) const {
    std::vector<int> values(static_cast<size_t>(count) * stride_, kBlank);
    int *value = values.data();
    for (int i = 0; i < filled && seed != kBlank; i++, value += stride_) *value = seed * 1000 + i;
    return values;
  }

  int stride_;
  Array<int> array_;
};

#define PAYLOAD(payload) (payload).data(), (payload).count, (payload).type

inline int next_rank() { return (rank_in() + 1) % size_of(); }
inline int previous_rank() { return (rank_in() + size_of() - 1) % size_of(); }

inline int count_in(const MPI_Status &status, MPI_Datatype type = MPI_INT) {
  int count = -1;
  MPI_Get_count(&status, type, &count);
  return count;
}

// In ints: both sides of each change of protocol, up to more than a ring and than one staging buffer.
inline const std::vector<int> kCounts = {0, 1, 11, 512, 513, 1025, 32768, 32769, 300001};
// One for each of eager, pushed and offered data.
inline const std::vector<int> kFewCounts = {3, 5000, 70001};
