// What windows promise where the network card carries accesses out.
#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <thread>

#include "tests/rma/window.h"
#include "tests/support/variable.h"

namespace {

class ReadOnly {
 public:
  explicit ReadOnly(const std::vector<int> &values) : bytes_(values.size() * sizeof(int)) {
    data_ =
        static_cast<int *>(mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    std::copy(values.begin(), values.end(), data_);
    EXPECT_EQ(mprotect(data_, bytes_, PROT_READ), 0);
  }
  ~ReadOnly() { munmap(data_, bytes_); }
  ReadOnly(const ReadOnly &) = delete;
  ReadOnly &operator=(const ReadOnly &) = delete;
  int *data() const { return data_; }

 private:
  size_t bytes_;
  int *data_;
};

TEST(ReadOnlyMemory, CanBePutAndExposed) {
  for (int count : {2, 1250, 300000}) {
    const std::vector<int> values = numbered(count, 5);
    const ReadOnly constant(values);
    std::vector<int> got(count);
    Window<int> win({Flavor::created, Memory::host}, got);
    MPI_Win exposed = MPI_WIN_NULL;
    ASSERT_OK(
        MPI_Win_create(constant.data(), count * sizeof(int), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &exposed));
    for (MPI_Win each : {MPI_Win(win), exposed}) ASSERT_OK(MPI_Win_fence(0, each));
    ASSERT_OK(MPI_Put(constant.data(), count, MPI_INT, next_rank(), 0, count, MPI_INT, win));
    ASSERT_OK(MPI_Get(got.data(), count, MPI_INT, next_rank(), 0, count, MPI_INT, exposed));
    for (MPI_Win each : {MPI_Win(win), exposed}) ASSERT_OK(MPI_Win_fence(0, each));
    EXPECT_TRUE(win.get() == values) << count;
    EXPECT_TRUE(got == values) << count;
    ASSERT_OK(MPI_Win_free(&exposed));
  }
}

bool is_stopped(int pid) {
  std::ifstream status("/proc/" + std::to_string(pid) + "/status");
  std::string word;
  while (status >> word && word != "State:") {
  }
  return status >> word && word == "T";
}

// Everything that needs no request. The window holds 2 * count zeros.
void use_the_network_only(const Window<int> &win, int count, int target) {
  const std::vector<int> values = numbered(count, 1);
  const ReadOnly constant(values);
  std::vector<int> got(count), sparse(100);
  MPI_Datatype every_other = MPI_DATATYPE_NULL;
  MPI_Type_vector(50, 1, 2, MPI_INT, &every_other);
  MPI_Type_commit(&every_other);
  ASSERT_OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, win));
  for (int n : {1, 1, 200, count})
    ASSERT_OK(MPI_Put(values.data(), n, MPI_INT, target, win.at(target), n, MPI_INT, win));
  ASSERT_OK(MPI_Put(constant.data(), count, MPI_INT, target, win.at(target, count), count, MPI_INT, win));
  ASSERT_OK(MPI_Win_flush(target, win));
  ASSERT_OK(MPI_Get(got.data(), count, MPI_INT, target, win.at(target, count), count, MPI_INT, win));
  ASSERT_OK(MPI_Get(sparse.data(), 1, every_other, target, win.at(target), 1, every_other, win));
  ASSERT_OK(MPI_Win_unlock(target, win));
  MPI_Type_free(&every_other);
  EXPECT_TRUE(got == values);
  EXPECT_EQ(sparse[98], 99);

  int ten = 10, eleven = 11, old[3] = {};
  ASSERT_OK(MPI_Win_lock_all(0, win));
  ASSERT_OK(MPI_Fetch_and_op(&ten, &old[0], MPI_INT, target, win.at(target), MPI_SUM, win));
  ASSERT_OK(MPI_Compare_and_swap(&ten, &eleven, &old[1], MPI_INT, target, win.at(target), win));
  ASSERT_OK(MPI_Fetch_and_op(nullptr, &old[2], MPI_INT, target, win.at(target), MPI_NO_OP, win));
  ASSERT_OK(MPI_Win_unlock_all(win));
  EXPECT_EQ(std::vector<int>(old, old + 3), (std::vector<int>{1, 11, 10}));
}

// Rank 0 is the origin and the last rank the target, which `stops` for the length of the accesses.
void expect_no_requests(bool stops) {
  const int count = 20000, target = last_rank();
  for (Flavor flavor : {Flavor::created, Flavor::allocated, Flavor::dynamic}) {
    Window<int> win({flavor, Memory::host}, std::vector<int>(2 * count, 0), "same_op_no_op");
    Variable requests("halyard_rma_request_operations");
    int pid = getpid();
    MPI_Bcast(&pid, 1, MPI_INT, target, MPI_COMM_WORLD);
    if (stops && rank_in() == target) raise(SIGSTOP);
    if (rank_in() == 0) {
      while (stops && !is_stopped(pid)) std::this_thread::yield();
      use_the_network_only(win, count, target);
      if (stops) kill(pid, SIGCONT);
    }
    EXPECT_EQ(win.get()[0], rank_in() == target ? 10 : 0);
    EXPECT_EQ(requests.take(), 0);
  }
}

TEST(Rdma, LocksPutsGetsAndAtomicsSendNoRequest) { expect_no_requests(false); }

// Over TCP the target's CPU stands in for the card, so this needs real RDMA.
TEST(Stopped, TargetHoldsNothingUp) { expect_no_requests(true); }

// The target's own rank and those on its node must use the network too, or counts would be lost.
TEST(Rdma, ACounterGivesEachValueOnce) {
  const int rounds = 100;
  for (Flavor flavor : {Flavor::created, Flavor::allocated, Flavor::dynamic_on_heap}) {
    Window<long> win({flavor, Memory::host}, {0}, "same_op");
    Variable by_network("halyard_rma_ucx_operations");
    long one = 1, sum = 0, total = rounds * size_of();
    ASSERT_OK(MPI_Win_lock_all(0, win));
    for (long round = 0, old = 0; round < rounds; round++, sum += old) {
      ASSERT_OK(MPI_Fetch_and_op(&one, &old, MPI_LONG, 0, win.at(0), MPI_SUM, win));
      ASSERT_OK(MPI_Win_flush(0, win));
    }
    ASSERT_OK(MPI_Win_unlock_all(win));
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    EXPECT_EQ(sum, total * (total - 1) / 2);
    EXPECT_EQ(by_network.take(), rounds);
  }
}

}  // namespace
