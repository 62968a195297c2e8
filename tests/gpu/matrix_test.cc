// Every call that takes a buffer, over mixes of memory and datatypes. The same call on host memory is the
// model.
#include <functional>
#include <random>

#include "tests/gpu/buffer.h"

namespace {

enum class Form { blocking, nonblocking, persistent };

struct Call {
  int *out, *in;  // each has one element of the type for every rank
  MPI_Datatype type;
  MPI_Comm comm;
  Form form;
  int root, previous, next;
  Ints ones, places, byte_places;
  std::vector<MPI_Aint> wide_places;
  std::vector<MPI_Datatype> types;
};

int finish(int err, MPI_Request *request, bool persistent) {
  if (err == MPI_SUCCESS && persistent) err = MPI_Start(request);
  if (err == MPI_SUCCESS) err = MPI_Wait(request, MPI_STATUS_IGNORE);
  return err == MPI_SUCCESS && persistent ? MPI_Request_free(request) : err;
}

#define COLLECTIVE(Name, name, ...) \
  {                                 \
#Name, [](const Call &c) { \
     MPI_Request request; \
     if (c.form == Form::blocking) return MPI_##Name(__VA_ARGS__, c.comm); \
     if (c.form == Form::nonblocking) return finish(MPI_I##name(__VA_ARGS__, c.comm, &request), &request, false); \
     return finish(MPI_##Name##_init(__VA_ARGS__, c.comm, MPI_INFO_NULL, &request), &request, true); \
   }        \
  }

// The barrier lets a ready send know that the receive is posted.
#define SEND(Name, name)     \
  {                          \
#Name, [](const Call &c) { \
     MPI_Request receive, request; \
     MPI_Irecv(c.in, 2, c.type, c.previous, 0, c.comm, &receive); \
     MPI_Barrier(c.comm); \
     int err = c.form == Form::blocking ? MPI_##Name(c.out, 2, c.type, c.next, 0, c.comm) \
       : c.form == Form::nonblocking ? finish(MPI_I##name(c.out, 2, c.type, c.next, 0, c.comm, &request), &request, false) \
       : finish(MPI_##Name##_init(c.out, 2, c.type, c.next, 0, c.comm, &request), &request, true); \
     return finish(err, &receive, false); \
   } \
  }

int replace(const Call &c) {
  MPI_Request request;
  if (c.form == Form::blocking)
    return MPI_Sendrecv_replace(c.in, 2, c.type, c.next, 0, c.previous, 0, c.comm, MPI_STATUS_IGNORE);
  return finish(MPI_Isendrecv_replace(c.in, 2, c.type, c.next, 0, c.previous, 0, c.comm, &request), &request,
                false);
}

int receive_unexpected(const Call &c) {
  MPI_Request send, request;
  MPI_Message message;
  MPI_Isend(c.out, 2, c.type, c.next, 0, c.comm, &send);
  int err = MPI_SUCCESS;
  if (c.form == Form::persistent) {
    MPI_Probe(c.previous, 0, c.comm, MPI_STATUS_IGNORE);
    err = finish(MPI_Recv_init(c.in, 2, c.type, c.previous, 0, c.comm, &request), &request, true);
  } else {
    MPI_Mprobe(c.previous, 0, c.comm, &message, MPI_STATUS_IGNORE);
    err = c.form == Form::blocking ? MPI_Mrecv(c.in, 2, c.type, &message, MPI_STATUS_IGNORE)
                                   : finish(MPI_Imrecv(c.in, 2, c.type, &message, &request), &request, false);
  }
  return finish(err, &send, false);
}

int partitioned(const Call &c) {
  MPI_Request requests[2];
  MPI_Psend_init(c.out, 2, 1, c.type, c.next, 0, c.comm, MPI_INFO_NULL, &requests[0]);
  MPI_Precv_init(c.in, 2, 1, c.type, c.previous, 0, c.comm, MPI_INFO_NULL, &requests[1]);
  MPI_Startall(2, requests);
  MPI_Pready(1, requests[0]);
  MPI_Pready(0, requests[0]);
  int err = MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
  for (MPI_Request &request : requests) MPI_Request_free(&request);
  return err;
}

// The forms stand for packing, unpacking, and both in the external representation.
int packing(const Call &c) {
  int bytes = 0, position = 0;
  MPI_Aint packed = 0, unpacked = 0;
  MPI_Type_size(c.type, &bytes);
  if (c.form == Form::blocking) return MPI_Pack(c.out, 1, c.type, c.in, bytes, &position, c.comm);
  if (c.form == Form::nonblocking) return MPI_Unpack(c.out, bytes, &position, c.in, 1, c.type, c.comm);
  int err = MPI_Pack_external("external32", c.out, 1, c.type, c.in, bytes, &packed);
  return err != MPI_SUCCESS
             ? err
             : MPI_Unpack_external("external32", c.out, bytes, &unpacked, c.in + bytes / 2, 1, c.type);
}

const struct {
  const char *name;
  int (*run)(const Call &);
} kCalls[] = {
    SEND(Send, send),
    SEND(Ssend, ssend),
    SEND(Bsend, bsend),
    SEND(Rsend, rsend),
    {"Sendrecv_replace", replace},
    {"unexpected", receive_unexpected},
    {"partitioned", partitioned},
    {"packing", packing},
    {"Reduce_local", [](const Call &c) { return MPI_Reduce_local(c.out, c.in, 2, c.type, MPI_SUM); }},
    COLLECTIVE(Bcast, bcast, c.in, 1, c.type, c.root),
    COLLECTIVE(Gather, gather, c.out, 1, c.type, c.in, 1, c.type, c.root),
    COLLECTIVE(Gatherv, gatherv, c.out, 1, c.type, c.in, c.ones.data(), c.places.data(), c.type, c.root),
    COLLECTIVE(Scatter, scatter, c.out, 1, c.type, c.in, 1, c.type, c.root),
    COLLECTIVE(Scatterv, scatterv, c.out, c.ones.data(), c.places.data(), c.type, c.in, 1, c.type, c.root),
    COLLECTIVE(Allgather, allgather, c.out, 1, c.type, c.in, 1, c.type),
    COLLECTIVE(Allgatherv, allgatherv, c.out, 1, c.type, c.in, c.ones.data(), c.places.data(), c.type),
    COLLECTIVE(Alltoall, alltoall, c.out, 1, c.type, c.in, 1, c.type),
    COLLECTIVE(Alltoall, alltoall, MPI_IN_PLACE, 1, c.type, c.in, 1, c.type),
    COLLECTIVE(Alltoallv, alltoallv, c.out, c.ones.data(), c.places.data(), c.type, c.in, c.ones.data(),
               c.places.data(), c.type),
    COLLECTIVE(Alltoallw, alltoallw, c.out, c.ones.data(), c.byte_places.data(), c.types.data(), c.in,
               c.ones.data(), c.byte_places.data(), c.types.data()),
    COLLECTIVE(Reduce, reduce, c.out, c.in, 2, c.type, MPI_SUM, c.root),
    COLLECTIVE(Allreduce, allreduce, c.out, c.in, 2, c.type, MPI_SUM),
    COLLECTIVE(Allreduce, allreduce, MPI_IN_PLACE, c.in, 2, c.type, MPI_BXOR),
    COLLECTIVE(Reduce_scatter_block, reduce_scatter_block, c.out, c.in, 1, c.type, MPI_MAX),
    COLLECTIVE(Reduce_scatter, reduce_scatter, c.out, c.in, c.ones.data(), c.type, MPI_SUM),
    COLLECTIVE(Reduce_scatter, reduce_scatter, MPI_IN_PLACE, c.in, c.ones.data(), c.type, MPI_SUM),
    COLLECTIVE(Scan, scan, c.out, c.in, 2, c.type, MPI_SUM),
    COLLECTIVE(Exscan, exscan, c.out, c.in, 2, c.type, MPI_SUM),
    COLLECTIVE(Neighbor_allgather, neighbor_allgather, c.out, 1, c.type, c.in, 1, c.type),
    COLLECTIVE(Neighbor_allgatherv, neighbor_allgatherv, c.out, 1, c.type, c.in, c.ones.data(),
               c.places.data(), c.type),
    COLLECTIVE(Neighbor_alltoall, neighbor_alltoall, c.out, 1, c.type, c.in, 1, c.type),
    COLLECTIVE(Neighbor_alltoallv, neighbor_alltoallv, c.out, c.ones.data(), c.places.data(), c.type, c.in,
               c.ones.data(), c.places.data(), c.type),
    COLLECTIVE(Neighbor_alltoallw, neighbor_alltoallw, c.out, c.ones.data(), c.wide_places.data(),
               c.types.data(), c.in, c.ones.data(), c.wide_places.data(), c.types.data()),
};

Call describe(MPI_Comm ring, MPI_Datatype type, int count, Form form, int root) {
  int rank = rank_in(ring), size = size_of(ring);
  Call call = {nullptr,
               nullptr,
               type,
               ring,
               form,
               root,
               (rank + size - 1) % size,
               (rank + 1) % size,
               Ints(size, 1),
               {},
               {},
               {},
               std::vector<MPI_Datatype>(size, type)};
  for (int place = size - 1; place >= 0; place--) {
    call.places.push_back(place);
    call.byte_places.push_back(place * 2 * count * static_cast<int>(sizeof(int)));
    call.wide_places.push_back(call.byte_places.back());
  }
  return call;
}

TEST_F(Gpu, EveryCallTakesEveryMixOfMemory) {
  const From first_on_host = rank_ == 0 ? From::host : From::device;
  const std::pair<From, From> mixes[] = {
      {From::device, From::device}, {From::first_gpu, From::first_gpu}, {From::device, From::host},
      {From::host, From::block},    {first_on_host, first_on_host},     {From::other_gpu, From::device},
      {From::managed, From::pool},
  };
  MPI_Comm ring;
  int periodic = 1;
  ASSERT_OK(MPI_Cart_create(MPI_COMM_WORLD, 1, &size_, &periodic, 0, &ring));
  ASSERT_OK(MPI_Comm_attach_buffer(ring, MPI_BUFFER_AUTOMATIC, 0));
  std::mt19937 random(4);
  for (const auto &row : kCalls) {
    for (Form form : {Form::blocking, Form::nonblocking, Form::persistent}) {
      for (auto [out_from, in_from] : mixes) {
        int count = random() % 3 == 0 ? 6 : 4400, shape = static_cast<int>(random() % 4);
        Type type(Shape(shape), count);
        Call call = describe(ring, type, count, form, static_cast<int>(random() % size_));
        Ints given = counting(2 * count * size_, 100000 * rank_),
             want = counting(given.size(), -100000 * (rank_ + 1));
        Buffer out(out_from, given), in(in_from, want);
        call.out = given.data();
        call.in = want.data();
        ASSERT_OK(row.run(call));
        call.out = out.data();
        call.in = in.data();
        SCOPED_TRACE(testing::Message()
                     << row.name << ", form " << int(form) << ", from " << int(out_from) << " to "
                     << int(in_from) << ", shape " << shape << ", count " << count);
        ASSERT_OK(row.run(call));
        ASSERT_TRUE(in.get() == want);
        ASSERT_TRUE(out.get() == given);
      }
    }
  }
  MPI_Comm_free(&ring);
}

// With these bytes every floating-point type is finite, and zeros give the logical ops something to tell
// apart.
Ints finite_bits(size_t count, unsigned seed) {
  std::mt19937 random(seed);
  Ints values(count);
  for (size_t i = 0; i < count; i++)
    values[i] = (i + seed) / 4 % 5 == 0 ? 0 : static_cast<int>((random() & 0x87878787) | 0x38383838);
  return values;
}

TEST_F(Gpu, EveryOpGivesTheHostsBits) {
  const MPI_Op ops[] = {MPI_SUM,  MPI_PROD, MPI_MIN, MPI_MAX,  MPI_BAND,   MPI_BOR,
                        MPI_BXOR, MPI_LAND, MPI_LOR, MPI_LXOR, MPI_MINLOC, MPI_MAXLOC};
  const MPI_Datatype types[] = {MPI_INT8_T,    MPI_UINT8_T,    MPI_INT16_T,          MPI_UINT16_T,
                                MPI_INT32_T,   MPI_UINT32_T,   MPI_INT64_T,          MPI_UINT64_T,
                                MPI_INTEGER16, MPI_C_BOOL,     MPIX_C_FLOAT16,       MPIX_BFLOAT16,
                                MPI_FLOAT,     MPI_DOUBLE,     MPI_C_FLOAT_COMPLEX,  MPI_C_DOUBLE_COMPLEX,
                                MPI_FLOAT_INT, MPI_DOUBLE_INT, MPI_SHORT_INT,        MPI_2INT,
                                MPI_LONG_INT,  MPI_2REAL,      MPI_2DOUBLE_PRECISION};
  const Ints left = finite_bits(1200, 1), right = finite_bits(1200, 6);
  Buffer in(From::device, left), inout(From::device, right);
  int tried = 0;
  for (MPI_Datatype type : types) {
    for (MPI_Op op : ops) {
      int skip = tried % 2;
      Ints want = right;
      if (MPI_Reduce_local(&left[skip], &want[skip], 259, type, op) != MPI_SUCCESS) continue;
      inout.set(right);
      long before = standin_count("launches");
      ASSERT_OK(MPI_Reduce_local(in.data() + skip, inout.data() + skip, 259, type, op));
      EXPECT_EQ(standin_count("launches") - before, on_standin() ? 1 : 0);
      ASSERT_EQ(inout.get(), want) << "pair " << tried;
      tried++;
    }
  }
  EXPECT_GE(tried, 120);
}

void keep_left_unless_zero(void *in, void *inout, int *count, MPI_Datatype *) {
  for (int i = 0; i < *count; i++)
    if (static_cast<int *>(in)[i] != 0) static_cast<int *>(inout)[i] = static_cast<int *>(in)[i];
}

TEST_F(Gpu, UserOpsAndLongDoubleGoThroughTheHost) {
  const int count = 9000;
  MPI_Op op;
  MPI_Op_create(keep_left_unless_zero, 0, &op);
  Buffer data(From::device, Ints(count, rank_));
  ASSERT_OK(MPI_Allreduce(MPI_IN_PLACE, data.data(), count, MPI_INT, op, MPI_COMM_WORLD));
  EXPECT_EQ(data.get(), Ints(count, 1));
  MPI_Op_free(&op);

  Array<long double> numbers(Memory::device, std::vector<long double>(count, 0.5L));
  ASSERT_OK(MPI_Allreduce(MPI_IN_PLACE, numbers.data(), count, MPI_LONG_DOUBLE, MPI_SUM, MPI_COMM_WORLD));
  EXPECT_EQ(numbers.get(), std::vector<long double>(count, 0.5L * size_));
}

TEST_F(Gpu, ReductionsOfFloatsInEveryForm) {
  const float sum = static_cast<float>(size_ * (size_ + 1)) / 2;
  for (int count : {1, 1000000}) {
    for (int variant = 0; variant < 8; variant++) {
      bool persistent = variant & 1, all = variant & 2, receives = all || rank_ == 0,
           in_place = (variant & 4) && receives;
      std::vector<float> own(count, static_cast<float>(rank_ + 1));
      Array<float> in(Memory::device, own), out(Memory::device, own);
      const void *from = in_place ? MPI_IN_PLACE : in.data();
      MPI_Request request;
      MPI_Comm comm = MPI_COMM_WORLD;
      int err =
          all ? (persistent ? MPI_Allreduce_init(from, out.data(), count, MPI_FLOAT, MPI_SUM, comm,
                                                 MPI_INFO_NULL, &request)
                            : MPI_Iallreduce(from, out.data(), count, MPI_FLOAT, MPI_SUM, comm, &request))
              : (persistent ? MPI_Reduce_init(from, out.data(), count, MPI_FLOAT, MPI_SUM, 0, comm,
                                              MPI_INFO_NULL, &request)
                            : MPI_Ireduce(from, out.data(), count, MPI_FLOAT, MPI_SUM, 0, comm, &request));
      ASSERT_OK(finish(err, &request, persistent));
      ASSERT_TRUE(out.get() == (receives ? std::vector<float>(count, sum) : own)) << "variant " << variant;
    }
  }
}

long gpu_work() { return standin_count("launches") + standin_count("copies"); }

TEST_F(Gpu, ANodesSumIsOneLaunchForEachGpuWithTheHostsBits) {
  for (int count : {3, 30001}) {
    Ints own = finite_bits(count, rank_), want(count);
    ASSERT_OK(MPI_Allreduce(own.data(), want.data(), count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD));
    Buffer in(From::device, own), out(From::device, count);
    Variable carried("halyard_cuda_collective_operations");
    long work = -gpu_work();
    ASSERT_OK(MPI_Allreduce(in.data(), out.data(), count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD));
    work += gpu_work();
    EXPECT_TRUE(out.get() == want);
    // With a GPU for each rank, a short sum goes through the host.
    if (!counts_ipc() || (count == 3 && home_device(0) != home_device(1))) continue;
    EXPECT_LE(work, rank_ == 0 || home_device() != home_device(rank_ - 1) ? 1 : 0);
    EXPECT_EQ(carried.value(), 1);
  }
}

TEST_F(Gpu, TheFirstRankOfASharedGpuMakesAllCopiesOfAnAlltoall) {
  const int count = 1000;
  Type type(Shape::subarray, count);
  Ints given, want;
  for (int peer = 0; peer < size_; peer++) {
    Ints element = type.element((rank_ * size_ + peer) * count, -1),
         block = counting(count, (peer * size_ + rank_) * count);
    given.insert(given.end(), element.begin(), element.end());
    want.insert(want.end(), block.begin(), block.end());
  }
  Buffer out(From::first_gpu, given), in(From::first_gpu, want.size());
  MPI_Request request;
  ASSERT_OK(MPI_Alltoall_init(out.data(), 1, type, in.data(), count, MPI_INT, MPI_COMM_WORLD, MPI_INFO_NULL,
                              &request));
  for (int round = 0; round < 3; round++) {
    in.set(Ints(want.size(), -1));
    // The ordinary algorithm takes over from a failed launch.
    if (round == 1 && rank_ == 0 && counts_ipc()) standin_fail("cuLaunchKernel", 1, CUDA_ERROR_INVALID_VALUE);
    long before = gpu_work();
    ASSERT_OK(MPI_Start(&request));
    ASSERT_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    EXPECT_TRUE(round < 2 || !counts_ipc() || gpu_work() - before <= (rank_ == 0 ? 2 : 0));
    EXPECT_TRUE(in.get() == want);
  }
  MPI_Request_free(&request);
}

TEST_F(Gpu, TheFirstRankOfASharedGpuMakesAllCopiesOfRootedCallsAndAllgathers) {
  const int count = 700, root = size_ - 1;
  const Ints own = counting(count, rank_ * count), whole = counting(size_ * count, 0),
             blank(size_ * count, -1);
  MPI_Comm comm = MPI_COMM_NULL;
  ASSERT_OK(MPI_Comm_dup(MPI_COMM_WORLD, &comm));
  Buffer part(From::first_gpu, own), all(From::first_gpu, blank);
  auto by_first_rank = [&](const std::function<int()> &call) {
    long before = gpu_work();
    ASSERT_OK(call());
    EXPECT_TRUE(!counts_ipc() || rank_ == 0 || gpu_work() == before);
  };
  by_first_rank(
      [&] { return MPI_Gather(part.data(), count, MPI_INT, all.data(), count, MPI_INT, root, comm); });
  EXPECT_TRUE(rank_ != root || all.get() == whole);
  part.set(Ints(count, -1));
  by_first_rank(
      [&] { return MPI_Scatter(all.data(), count, MPI_INT, part.data(), count, MPI_INT, root, comm); });
  EXPECT_TRUE(part.get() == own);
  Ints mine = blank;
  std::copy(own.begin(), own.end(), mine.begin() + rank_ * count);
  all.set(mine);
  by_first_rank([&] { return MPI_Allgather(MPI_IN_PLACE, 0, MPI_INT, all.data(), count, MPI_INT, comm); });
  EXPECT_TRUE(all.get() == whole);
  by_first_rank([&] { return MPI_Bcast(part.data(), count, MPI_INT, root, comm); });
  EXPECT_TRUE(part.get() == counting(count, root * count));
  MPI_Comm_free(&comm);
}

}  // namespace
