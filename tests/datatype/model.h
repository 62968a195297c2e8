// Random nested datatypes, each with the type map that the standard defines for it, written out in full.
#pragma once
#include <algorithm>
#include <numeric>
#include <random>

#include "tests/support/mpi_test.h"

struct Entry {
  int64_t place;
  int bytes;
};

struct Model {
  MPI_Datatype type = MPI_DATATYPE_NULL;
  bool derived = true, resized = false;
  std::vector<Entry> map;
  int64_t lb = 0, ub = 0, alignment = 1;

  int64_t extent() const { return ub - lb; }

  // The displacement of each packed byte.
  std::vector<int64_t> bytes(int count) const {
    std::vector<int64_t> all;
    for (int i = 0; i < count; i++)
      for (const Entry &entry : map)
        for (int k = 0; k < entry.bytes; k++) all.push_back(i * extent() + entry.place + k);
    return all;
  }

  void place(const Model &child, int64_t at, int length) {
    for (int i = 0; i < length; i++, at += child.extent()) {
      bool counts = child.resized || (!resized && !child.map.empty());
      bool first = child.resized ? !resized : map.empty();
      if (counts) lb = first ? at + child.lb : std::min(lb, at + child.lb);
      if (counts) ub = first ? at + child.ub : std::max(ub, at + child.ub);
      resized |= child.resized;
      for (const Entry &entry : child.map) map.push_back({at + entry.place, entry.bytes});
      if (!child.map.empty()) alignment = std::max(alignment, child.alignment);
    }
  }

  void resize(int64_t new_lb, int64_t new_extent) {
    resized = true;
    lb = new_lb;
    ub = new_lb + new_extent;
  }

  void free() {
    if (derived) MPI_Type_free(&type);
  }
};

class Generator {
 public:
  explicit Generator(unsigned seed) : random_(seed) {}
  int pick(int64_t low, int64_t high) { return static_cast<int>(low + random_() % (high - low + 1)); }

  Model committed(int depth) {
    Model model = make(depth);
    Model copy = model;
    MPI_Type_dup(model.type, &copy.type);
    copy.derived = true;
    model.free();
    EXPECT_EQ(MPI_Type_commit(&copy.type), MPI_SUCCESS);
    return copy;
  }

 private:
  Model named() {
    const Model all[] = {
        {MPI_CHAR, false, false, {{0, 1}}, 0, 1, 1},
        {MPI_SHORT, false, false, {{0, 2}}, 0, 2, 2},
        {MPI_INT, false, false, {{0, 4}}, 0, 4, 4},
        {MPI_DOUBLE, false, false, {{0, 8}}, 0, 8, 8},
        {MPI_INTEGER16, false, false, {{0, 16}}, 0, 16, 16},
        {MPI_SHORT_INT, false, false, {{0, 2}, {4, 4}}, 0, 8, 4},
        {MPI_DOUBLE_INT, false, false, {{0, 8}, {8, 4}}, 0, 16, 8},
    };
    return all[pick(0, 6)];
  }

  Model make(int depth) {
    if (depth == 0) return named();
    Model child = make(pick(0, 3) == 0 ? pick(0, depth - 1) : depth - 1), model;
    int most = child.map.size() < 4 && pick(0, 1) == 0 ? 45 : child.map.size() < 200 ? 4 : 2;
    switch (pick(0, 9)) {
      case 0:
      case 1:
      case 2:
        strided(model, child, most);
        break;
      case 3:
      case 4:
        indexed(model, child, most);
        break;
      case 5:
      case 6:
        structure(model, child, depth);
        break;
      case 7:
        subarray(model, child);
        break;
      case 8:
        darray(model, child);
        break;
      default:
        model.place(child, 0, 1);
        model.resize(pick(-16, 16),
                     (child.extent() + pick(0, 3) * child.alignment) * (pick(0, 4) == 0 ? -1 : 1));
        MPI_Type_create_resized(child.type, model.lb, model.extent(), &model.type);
    }
    while (!model.resized && model.extent() % model.alignment != 0) model.ub++;
    child.free();
    return model;
  }

  int length(int most) { return pick(0, 11) == 0 ? 0 : pick(1, most); }

  void strided(Model &model, const Model &child, int most) {
    int kind = pick(0, 2), count = kind == 0 ? 1 : length(most), each = length(pick(0, 3) == 0 ? most : 2);
    int stride = (each + pick(0, 2)) * (pick(0, 4) == 0 ? -1 : 1);
    int64_t step = stride * child.extent() + (kind == 2 ? pick(0, 9) : 0);
    for (int i = 0; i < count; i++) model.place(child, i * step, each);
    if (kind == 0) MPI_Type_contiguous(each, child.type, &model.type);
    if (kind == 1) MPI_Type_vector(count, each, stride, child.type, &model.type);
    if (kind == 2) MPI_Type_create_hvector_c(count, each, step, child.type, &model.type);
  }

  void indexed(Model &model, const Model &child, int most) {
    int kind = pick(0, 3), count = length(most), each = length(3), longest = pick(0, 2) == 0 ? most : 4;
    std::vector<int> lengths(count), places(count);
    std::vector<MPI_Aint> addresses(count);
    for (int i = 0, next = pick(-9, 9), gap = pick(0, 2); i < count; i++) {
      lengths[i] = kind < 2 ? length(longest) : each;
      places[i] = next;
      next += lengths[i] + pick(0, gap);
    }
    if (count > 1 && pick(0, 1) == 0) {
      std::swap(lengths[0], lengths[count - 1]);
      std::swap(places[0], places[count - 1]);
    }
    for (int i = 0; i < count; i++) {
      addresses[i] = places[i] * child.extent();
      model.place(child, addresses[i], lengths[i]);
    }
    if (kind == 0) MPI_Type_indexed(count, lengths.data(), places.data(), child.type, &model.type);
    if (kind == 1) MPI_Type_create_hindexed(count, lengths.data(), addresses.data(), child.type, &model.type);
    if (kind == 2) MPI_Type_create_indexed_block(count, each, places.data(), child.type, &model.type);
    if (kind == 3) MPI_Type_create_hindexed_block(count, each, addresses.data(), child.type, &model.type);
  }

  void structure(Model &model, const Model &child, int depth) {
    Model other = make(pick(0, depth - 1));
    std::vector<int> lengths;
    std::vector<MPI_Aint> places;
    std::vector<MPI_Datatype> types;
    for (int64_t left = length(4), next = pick(-32, 32); left > 0; left--) {
      const Model &member = pick(0, 1) == 0 ? child : other;
      lengths.push_back(length(2));
      places.push_back(next - member.lb);
      types.push_back(member.type);
      model.place(member, places.back(), lengths.back());
      next += lengths.back() * std::abs(member.extent()) + pick(0, 1) * pick(0, 9);
    }
    MPI_Type_create_struct(static_cast<int>(types.size()), lengths.data(), places.data(), types.data(),
                           &model.type);
    other.free();
  }

  // Places the elements of an array that `owns(dimension, index)` selects, in the order of memory.
  template <typename Owns>
  static void select(Model &model, const Model &child, const std::vector<int> &sizes, int order, Owns owns) {
    int total = std::accumulate(sizes.begin(), sizes.end(), 1, std::multiplies<>());
    int ndims = static_cast<int>(sizes.size());
    for (int element = 0; element < total; element++) {
      bool selected = true;
      for (int i = 0, rest = element; i < ndims; i++) {
        int d = order == MPI_ORDER_C ? ndims - 1 - i : i;
        selected &= owns(d, rest % sizes[d]);
        rest /= sizes[d];
      }
      if (selected) model.place(child, element * child.extent(), 1);
    }
    model.resize(0, total * child.extent());
  }

  void subarray(Model &model, const Model &child) {
    int ndims = pick(1, child.map.size() < 20 ? 3 : 1),
        order = pick(0, 1) == 0 ? MPI_ORDER_C : MPI_ORDER_FORTRAN;
    std::vector<int> sizes, subsizes, starts;
    for (int d = 0; d < ndims; d++) {
      sizes.push_back(pick(1, 6));
      subsizes.push_back(length(sizes[d]));
      starts.push_back(pick(0, sizes[d] - subsizes[d]));
    }
    select(model, child, sizes, order,
           [&](int d, int i) { return i >= starts[d] && i < starts[d] + subsizes[d]; });
    MPI_Type_create_subarray(ndims, sizes.data(), subsizes.data(), starts.data(), order, child.type,
                             &model.type);
  }

  void darray(Model &model, const Model &child) {
    int ndims = pick(1, child.map.size() < 20 ? 3 : 1),
        order = pick(0, 1) == 0 ? MPI_ORDER_C : MPI_ORDER_FORTRAN;
    int size = 1, rank = 0;
    std::vector<int> sizes, distribs, dargs, psizes, coordinates, blocks;
    for (int d = 0; d < ndims; d++) {
      int distrib = pick(MPI_DISTRIBUTE_NONE, MPI_DISTRIBUTE_CYCLIC), extra = pick(0, 2);
      sizes.push_back(pick(1, ndims == 1 ? 14 : 7));
      distribs.push_back(distrib);
      psizes.push_back(distrib == MPI_DISTRIBUTE_NONE ? 1 : pick(1, 3));
      blocks.push_back(extra +
                       (distrib == MPI_DISTRIBUTE_CYCLIC ? 1 : (sizes[d] + psizes[d] - 1) / psizes[d]));
      dargs.push_back(extra == 0 ? MPI_DISTRIBUTE_DFLT_DARG : blocks[d]);
      coordinates.push_back(pick(0, psizes[d] - 1));
      size *= psizes[d];
      rank = rank * psizes[d] + coordinates[d];
    }
    select(model, child, sizes, order,
           [&](int d, int i) { return i / blocks[d] % psizes[d] == coordinates[d]; });
    MPI_Type_create_darray(size, rank, ndims, sizes.data(), distribs.data(), dargs.data(), psizes.data(),
                           order, child.type, &model.type);
  }

  std::mt19937 random_;
};

// Memory that holds some displacements, filled with noise.
struct Image {
  Image(const std::vector<int64_t> &places, unsigned seed) {
    int64_t high = places.empty() ? 0 : *std::max_element(places.begin(), places.end());
    low = places.empty() ? 0 : *std::min_element(places.begin(), places.end());
    bytes.resize(high - low + 1);
    for (char &byte : bytes) byte = static_cast<char>((seed = seed * 1664525 + 1013904223) >> 24);
  }
  char *base() { return bytes.data() - low; }

  int64_t low;
  std::vector<char> bytes;
};

inline bool distinct(std::vector<int64_t> places) {
  std::sort(places.begin(), places.end());
  return std::adjacent_find(places.begin(), places.end()) == places.end();
}
