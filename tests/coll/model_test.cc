// Random collective calls against a naive model. Data is counted in pairs of ints, which each rank describes
// with a datatype and keeps in a kind of memory of its own choice.
#include <algorithm>
#include <numeric>

#include "tests/coll/forms.h"

namespace {

enum Kind {
  bcast,
  gather,
  gatherv,
  scatter,
  scatterv,
  allgather,
  allgatherv,
  alltoall,
  alltoallv,
  alltoallw,
  kMovements
};
enum Reduction { reduce, allreduce, reduce_scatter_block, reduce_scatter, scan, exscan, kReductions };
constexpr int kUnused = -7;

// Where a pair's ints lie, in ints.
struct Shape {
  MPI_Datatype type;
  int elements, extent, first, second;
};

std::vector<Shape> shapes;

std::vector<Shape> make_shapes() {
  MPI_Datatype dense, loose, gapped;
  const int places[] = {3, 1};
  MPI_Type_contiguous(2, MPI_INT, &dense);
  MPI_Type_create_indexed_block(2, 1, places, MPI_INT, &loose);
  MPI_Type_create_resized(loose, sizeof(int), 4 * sizeof(int), &gapped);
  MPI_Type_free(&loose);
  MPI_Type_commit(&dense);
  MPI_Type_commit(&gapped);
  return {{MPI_INT, 2, 2, 0, 1}, {dense, 1, 2, 0, 1}, {gapped, 1, 4, 3, 1}};
}

using Pair = std::pair<unsigned, unsigned>;
using Values = std::function<Pair(int block, int index)>;

Pair value_of(int round, int from, int to, int index) {
  unsigned mixed = 2654435761U * static_cast<unsigned>(index + 1) + 97 * from + 7919 * to + 31 * round;
  return {mixed % 1000003 | 1, mixed >> 12};
}

// One buffer with a block for each peer. Scattered blocks lie in reverse order, with gaps.
class Side {
 public:
  Side(Memory memory, const Shape &shape, const std::vector<int> &pairs, bool scattered)
      : shape_(shape), pairs_(pairs) {
    starts_.resize(pairs.size());
    int end = 0;
    for (size_t k = 0; k < pairs.size(); k++) {
      size_t i = scattered ? pairs.size() - 1 - k : k;
      starts_[i] = end + scattered;
      end = starts_[i] + pairs[i];
    }
    for (size_t i = 0; i < pairs.size(); i++) {
      counts.push_back(pairs[i] * shape.elements);
      displacements.push_back(starts_[i] * shape.elements);
      offsets.push_back(starts_[i] * shape.extent * static_cast<int>(sizeof(int)));
      types.push_back(pairs[i] > 0 ? shape.type : MPI_DATATYPE_NULL);
    }
    array_ = std::make_unique<Array<int>>(memory, std::vector<int>(end * shape.extent + 1, kUnused));
  }

  // The buffer with only block `only` filled, or all for -1.
  std::vector<int> image(const Values &values, int only = -1) const {
    std::vector<int> ints(array_->size(), kUnused);
    for (int block = 0; values && block < static_cast<int>(pairs_.size()); block++) {
      for (int i = 0; (only < 0 || only == block) && i < pairs_[block]; i++) {
        int *at = &ints[(starts_[block] + i) * shape_.extent];
        std::tie(at[shape_.first], at[shape_.second]) = values(block, i);
      }
    }
    return ints;
  }

  void fill(const Values &values, int only = -1) { array_->set(image(values, only)); }
  void expect(const Values &values) const {
    std::vector<int> got = array_->get(), want = image(values);
    auto wrong = std::mismatch(got.begin(), got.end(), want.begin());
    EXPECT_TRUE(wrong.first == got.end()) << "int " << wrong.first - got.begin() << " of " << got.size()
                                          << " is " << *wrong.first << ", not " << *wrong.second;
  }
  int *data() const { return array_->data(); }
  MPI_Datatype type() const { return shape_.type; }

  std::vector<int> counts, displacements, offsets;
  std::vector<MPI_Datatype> types;

 private:
  Shape shape_;
  std::vector<int> pairs_, starts_;
  std::unique_ptr<Array<int>> array_;
};

// What all ranks draw alike, and what each draws for itself.
struct Trial {
  Trial(MPI_Comm communicator, unsigned number)
      : comm(communicator), shared(number * 7919 + 1), own(number * 131 + rank_in() * 7907 + 5) {
    MPI_Comm_test_inter(comm, &inter);
    peers = size = size_of(comm);
    rank = rank_in(comm);
    if (inter) MPI_Comm_remote_size(comm, &peers);
    low = rank == rank_in();
    form = kForms[shared.below(3)];
    in_place = shared.below(3) == 0 && !inter;
    on_host = shared.below(3) > 0;
    // Both sides of each switch of slot or algorithm.
    const int typical[] = {0, 1, 1, 3, 12, 13, 31, 130, 300, 1100, 4200, 9000, 40000};
    pairs = typical[shared.below(std::size(typical))];
    if (pairs > 13) pairs += shared.below(pairs / 8);
    bool low_has_root = shared.below(2) == 0, here = !inter || low == low_has_root;
    root = shared.below(here ? size : peers);
    is_root = here && rank == root;
    is_leaf = !inter || !here;
    root_argument = is_leaf ? root : is_root ? MPI_ROOT : MPI_PROC_NULL;
    salt = shared.below(1000);
  }

  Memory memory() { return on_host ? Memory::host : memory_kinds()[own.below(memory_kinds().size())]; }
  const Shape &shape() { return shapes[own.below(shapes.size())]; }
  // Equal for (a, b) and (b, a).
  int varied(int a, int b) const { return pairs * ((a + b + a * b + salt) % 4) / 3; }
  // The ranks of the two groups have different names in the data.
  int name() const { return rank + (inter && !low ? 100 : 0); }
  int name_of(int peer) const { return peer + (inter && low ? 100 : 0); }

  MPI_Comm comm;
  Random shared, own;
  Form form;
  int inter = 0, rank, size, peers, pairs, root, root_argument, salt;
  bool low, in_place, on_host, is_root, is_leaf;
};

int post_movement(const Trial &t, Kind kind, const void *from, const Side &s, void *to, const Side &r,
                  MPI_Request *request) {
  int sn = s.counts[0], rn = r.counts[0], root = t.root_argument;
  const int *sc = s.counts.data(), *sd = s.displacements.data(), *rc = r.counts.data(),
            *rd = r.displacements.data();
  MPI_Datatype st = from == MPI_IN_PLACE ? MPI_DATATYPE_NULL : s.type(), rt = r.type();
  switch (kind) {
    case bcast:
      return POST(t.form, request, Bcast, Ibcast, to, rn, rt, root, t.comm);
    case gather:
      return POST(t.form, request, Gather, Igather, from, sn, st, to, rn, rt, root, t.comm);
    case gatherv:
      return POST(t.form, request, Gatherv, Igatherv, from, sn, st, to, rc, rd, rt, root, t.comm);
    case scatter:
      return POST(t.form, request, Scatter, Iscatter, from, sn, st, to, rn, rt, root, t.comm);
    case scatterv:
      return POST(t.form, request, Scatterv, Iscatterv, from, sc, sd, st, to, rn, rt, root, t.comm);
    case allgather:
      return POST(t.form, request, Allgather, Iallgather, from, sn, st, to, rn, rt, t.comm);
    case allgatherv:
      return POST(t.form, request, Allgatherv, Iallgatherv, from, sn, st, to, rc, rd, rt, t.comm);
    case alltoall:
      return POST(t.form, request, Alltoall, Ialltoall, from, sn, st, to, rn, rt, t.comm);
    case alltoallv:
      return POST(t.form, request, Alltoallv, Ialltoallv, from, sc, sd, st, to, rc, rd, rt, t.comm);
    default:
      return POST(t.form, request, Alltoallw, Ialltoallw, from, sc, s.offsets.data(), s.types.data(), to, rc,
                  r.offsets.data(), r.types.data(), t.comm);
  }
}

void try_movement(Trial &t, Kind kind) {
  bool gathers = kind == gather || kind == gatherv, scatters = kind == scatter || kind == scatterv;
  bool varies = kind == gatherv || kind == scatterv || kind == allgatherv || kind >= alltoallv;
  bool personal = scatters || kind >= alltoall, one_source = scatters || kind == bcast;
  auto length = [&](int from, int to) {
    return !varies ? t.pairs : t.varied(scatters ? 0 : from, personal ? to : 0);
  };
  auto source = [&](int block) { return t.name_of(one_source ? t.root : block); };
  std::vector<int> out(personal ? t.peers : 1), in(one_source ? 1 : t.peers);
  for (size_t i = 0; i < out.size(); i++) out[i] = length(t.name(), t.name_of(static_cast<int>(i)));
  for (size_t i = 0; i < in.size(); i++) in[i] = length(source(static_cast<int>(i)), t.name());
  Memory send_memory = t.memory(), receive_memory = t.memory();
  const Shape &send_shape = t.shape(), &receive_shape = t.shape();
  Side send(send_memory, send_shape, out, varies && personal),
      receive(receive_memory, receive_shape, in, varies && !one_source);

  bool in_place = t.in_place && kind != bcast && (t.is_root || !(gathers || scatters));
  bool receives = gathers ? t.is_root : !one_source || (t.is_leaf && !in_place);
  auto sent = [&](int round) -> Values {
    return [&t, personal, round](int to, int i) {
      return value_of(round, t.name(), personal ? t.name_of(to) : 0, i);
    };
  };
  auto fill = [&](int round) {
    send.fill(sent(round));
    bool holds_input = (in_place && !scatters) || (kind == bcast && t.is_root);
    receive.fill(holds_input ? sent(round) : nullptr, kind == bcast || personal ? -1 : t.rank);
  };
  auto check = [&](int round) {
    Values arrived = [&](int block, int i) {
      return value_of(round, source(block), personal ? t.name() : 0, i);
    };
    send.expect(sent(round));
    receive.expect(kind == bcast && t.is_root ? sent(round) : receives ? arrived : nullptr);
  };
  const void *from = in_place && !scatters ? MPI_IN_PLACE : send.data();
  void *to = in_place && scatters ? MPI_IN_PLACE : receive.data();
  run_rounds(
      t.form, [&](MPI_Request *request) { return post_movement(t, kind, from, send, to, receive, request); },
      fill, check);
}

// Pairs are the maps x -> first * x + second, and composing them does not commute.
Pair compose(Pair a, Pair b) { return {a.first * b.first, a.first * b.second + a.second}; }

void compose_all(void *in, void *inout, int *count, MPI_Datatype *type) {
  const Shape &shape = shapes[*type == shapes[1].type ? 1 : 2];
  for (int i = 0; i < *count; i++) {
    unsigned *a = static_cast<unsigned *>(in) + i * shape.extent,
             *b = static_cast<unsigned *>(inout) + i * shape.extent;
    std::tie(b[shape.first], b[shape.second]) =
        compose({a[shape.first], a[shape.second]}, {b[shape.first], b[shape.second]});
  }
}

int post_reduction(const Trial &t, Reduction kind, const void *from, void *to, const int *counts,
                   MPI_Datatype type, MPI_Op op, MPI_Request *request) {
  int n = counts[0];
  switch (kind) {
    case reduce:
      return POST(t.form, request, Reduce, Ireduce, from, to, n, type, op, t.root_argument, t.comm);
    case allreduce:
      return POST(t.form, request, Allreduce, Iallreduce, from, to, n, type, op, t.comm);
    case reduce_scatter_block:
      return POST(t.form, request, Reduce_scatter_block, Ireduce_scatter_block, from, to, n, type, op,
                  t.comm);
    case reduce_scatter:
      return POST(t.form, request, Reduce_scatter, Ireduce_scatter, from, to, counts, type, op, t.comm);
    case scan:
      return POST(t.form, request, Scan, Iscan, from, to, n, type, op, t.comm);
    default:
      return POST(t.form, request, Exscan, Iexscan, from, to, n, type, op, t.comm);
  }
}

void try_reduction(Trial &t, Reduction kind, MPI_Op composition) {
  if (t.inter && kind >= scan) return;
  bool users = t.shared.below(3) == 0, dealt = kind == reduce_scatter_block || kind == reduce_scatter;
  const Shape &shape = users ? shapes[1 + t.shared.below(2)] : t.shape();
  std::vector<int> pairs(dealt ? t.size : 1, t.pairs), counts;
  if (dealt && t.inter) pairs.assign(t.size, t.pairs / 4 * t.peers);
  for (int i = 0; kind == reduce_scatter && !t.inter && i < t.size; i++) pairs[i] = t.varied(i, 0);
  counts.reserve(pairs.size());
  for (int n : pairs) counts.push_back(n * shape.elements);
  int total = std::accumulate(pairs.begin(), pairs.end(), 0), own = pairs[dealt ? t.rank : 0];
  int start = dealt ? std::accumulate(pairs.begin(), pairs.begin() + t.rank, 0) : 0;
  bool in_place = t.in_place && (kind != reduce || t.is_root);
  Memory send_memory = t.memory(), receive_memory = t.memory();
  Side send(send_memory, shape, {total}, false),
      receive(receive_memory, shape, {in_place ? total : own}, false);

  int inputs = kind == scan                   ? t.rank + 1
               : kind == exscan               ? t.rank
               : kind == reduce && !t.is_root ? 0
                                              : t.peers;
  auto input = [&](int round) -> Values {
    return [&t, round](int, int i) { return value_of(round, t.name(), 0, i); };
  };
  auto fill = [&](int round) {
    send.fill(input(round));
    receive.fill(in_place ? input(round) : nullptr);
  };
  auto check = [&](int round) {
    Values result = [&](int, int i) {
      if (i >= own || inputs == 0) return input(round)(0, i);
      Pair sum = value_of(round, t.name_of(0), 0, start + i);
      for (int peer = 1; peer < inputs; peer++) {
        Pair next = value_of(round, t.name_of(peer), 0, start + i);
        sum = users ? compose(sum, next) : Pair{sum.first + next.first, sum.second + next.second};
      }
      return sum;
    };
    send.expect(input(round));
    receive.expect(inputs > 0 || in_place ? result : nullptr);
  };
  const void *from = in_place ? MPI_IN_PLACE : send.data();
  run_rounds(
      t.form,
      [&](MPI_Request *request) {
        return post_reduction(t, kind, from, receive.data(), counts.data(), shape.type,
                              users ? composition : MPI_SUM, request);
      },
      fill, check);
}

// COLL_TEST_ROUNDS lengthens a run by hand.
void try_calls(MPI_Comm comm, int seed, int rounds) {
  if (const char *text = std::getenv("COLL_TEST_ROUNDS")) rounds = std::stoi(text);
  shapes = make_shapes();
  MPI_Op composition;
  ASSERT_OK(MPI_Op_create(compose_all, false, &composition));
  constexpr int kinds = kMovements + kReductions;
  for (int number = 0; number < rounds * kinds; number++) {
    Trial trial(comm, seed * 100000 + size_of() * 10000 + number);
    int kind = number % kinds;
    SCOPED_TRACE(testing::Message() << "call " << number << ", kind " << kind << ", form "
                                    << static_cast<int>(trial.form) << ", " << trial.pairs << " pairs, root "
                                    << trial.root << ", in place " << trial.in_place);
    if (kind < kMovements) {
      try_movement(trial, static_cast<Kind>(kind));
    } else {
      try_reduction(trial, static_cast<Reduction>(kind - kMovements), composition);
    }
    if (testing::Test::HasFailure()) break;
  }
  MPI_Op_free(&composition);
  for (int derived : {1, 2}) MPI_Type_free(&shapes[derived].type);
}

TEST(Model, World) { try_calls(MPI_COMM_WORLD, 1, 6); }

// Nodes no longer hold runs of ranks, and the board arrives in the middle of the calls.
TEST(Model, ShuffledRanks) {
  Comm shuffled;
  ASSERT_OK(MPI_Comm_split(MPI_COMM_WORLD, 0, rank_in() % 2 * 100 - rank_in(), &shuffled.handle));
  try_calls(shuffled, 2, 4);
}

TEST(Model, TwoGroups) {
  if (size_of() == 1) return;
  Comm inter;
  make_intercomm((size_of() + 2) / 3, &inter);
  try_calls(inter, 3, 2);
}

}  // namespace
