// Point-to-point under pressure: floods, huge messages, threads, and a kernel that refuses direct copies.
#include <sys/mman.h>

#include <csignal>
#include <fstream>
#include <functional>
#include <iterator>
#include <thread>

#include "tests/p2p/payload.h"
#include "tests/support/refuse.h"
#include "tests/support/variable.h"

namespace {

const MPI_Comm kWorld = MPI_COMM_WORLD;

long resident_bytes() {
  long pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * getpagesize();
}

#ifdef __SANITIZE_ADDRESS__  // it pads and shadows every block, and holds freed ones back
constexpr long kAllowedBytes = 128L << 20;
#else
constexpr long kAllowedBytes = 64L << 20;
#endif

// Unchecked, the waiting messages would take several times the allowed memory.
TEST(Flood, AFastSenderIsSlowedAndStaysInOrder) {
  const int total = getenv("HALYARD_TRANSPORT") != nullptr ? 200000 : 5000000;
  int wrong = 0;
  if (rank_in() == 0) {
    for (int i = 0; i < total; i++) wrong += MPI_Send(&i, 1, MPI_INT, 1, 0, kWorld) != MPI_SUCCESS ? 1 : 0;
  } else {
    long before = resident_bytes();
    int flag = 0, value = 0;
    for (double start = MPI_Wtime(); MPI_Wtime() - start < 2;)
      MPI_Iprobe(0, 1, kWorld, &flag, MPI_STATUS_IGNORE);
    EXPECT_LT(resident_bytes() - before, kAllowedBytes);
    for (int i = 0; i < total; i++) {
      MPI_Recv(&value, 1, MPI_INT, 0, 0, kWorld, MPI_STATUS_IGNORE);
      wrong += value != i ? 1 : 0;
    }
  }
  EXPECT_EQ(wrong, 0);
}

TEST(Flood, TheLastOfManySendsCanBeReceivedFirst) {
  const int total = 90000;  // past the bound on waiting messages
  std::vector<int> values(total);
  std::vector<MPI_Request> requests(total, MPI_REQUEST_NULL);
  for (int tag = 0; tag < total && rank_in() == 0; tag++) {
    values[tag] = tag;
    MPI_Isend(&values[tag], 1, MPI_INT, 1, tag, kWorld, &requests[tag]);
  }
  if (rank_in() == 1) {
    ASSERT_OK(MPI_Recv(&values[total - 1], 1, MPI_INT, 0, total - 1, kWorld, MPI_STATUS_IGNORE));
    for (int tag = total - 2; tag >= 0; tag--)
      MPI_Irecv(&values[tag], 1, MPI_INT, 0, tag, kWorld, &requests[tag]);
  }
  ASSERT_OK(MPI_Waitall(total, requests.data(), MPI_STATUSES_IGNORE));
  for (int tag = 0; tag < total; tag++) ASSERT_EQ(values[tag], tag);
}

struct FloodCase {
  const char *name;
  int messages, ints;
  std::function<void(const int *, int)> send;
  std::function<void()> between;  // what both ranks do before they receive
};

void send_blocking(const int *data, int count) { MPI_Send(data, count, MPI_INT, next_rank(), 0, kWorld); }

void send_polling(const int *data, int count) {
  MPI_Request request;
  MPI_Isend(data, count, MPI_INT, next_rank(), 0, kWorld, &request);
  for (int done = 0; done == 0;) MPI_Test(&request, &done, MPI_STATUS_IGNORE);
}

// Rank 1 looks for a message that follows the flood.
void follow_flood(bool blocking) {
  if (rank_in() == 0) MPI_Send(nullptr, 0, MPI_INT, 1, 1, kWorld);
  if (rank_in() != 1) return;
  for (int found = 0; !blocking && found == 0;) MPI_Iprobe(0, 1, kWorld, &found, MPI_STATUS_IGNORE);
  MPI_Recv(nullptr, 0, MPI_INT, 0, 1, kWorld, MPI_STATUS_IGNORE);
}

// Each passes the limit on waiting messages. Without `between`, both ranks send.
TEST(Flood, ProgramsThatSendEverythingFirstFinish) {
  const FloodCase cases[] = {
      {"both send", 100000, 2, send_blocking, nullptr},
      {"both send longer messages", 1200, 15000, send_blocking, nullptr},
      {"both poll their sends", 20000, 500, send_polling, nullptr},
      {"a barrier", 20000, 500, send_blocking, [] { MPI_Barrier(kWorld); }},
      {"a later message", 20000, 500, send_blocking, [] { follow_flood(true); }},
      {"probes for a later message", 20000, 500, send_blocking, [] { follow_flood(false); }}};
  for (const FloodCase &flood : cases) {
    std::vector<int> data(flood.ints);
    bool both = flood.between == nullptr;
    for (int i = 0; i < flood.messages && (both || rank_in() == 0); i++) {
      data.front() = data.back() = i;
      flood.send(data.data(), flood.ints);
    }
    if (!both) flood.between();
    int wrong = 0;
    for (int i = 0; i < flood.messages && (both || rank_in() == 1); i++) {
      MPI_Recv(data.data(), flood.ints, MPI_INT, previous_rank(), 0, kWorld, MPI_STATUS_IGNORE);
      wrong += data.front() != i || data.back() != i ? 1 : 0;
    }
    EXPECT_EQ(wrong, 0) << flood.name;
    MPI_Barrier(kWorld);
  }
}

// The sender stays out of MPI until the receiver signals that it has the message.
TEST(First, AMessageThatOpensAConnectionNeedsNoLaterCall) {
  static volatile std::sig_atomic_t answered;
  std::signal(SIGUSR1, [](int) { answered = 1; });
  int pid = getpid();
  if (rank_in() == 0) {
    ASSERT_OK(MPI_Send(&pid, 1, MPI_INT, 1, 0, kWorld));
    while (answered == 0) usleep(1000);
  } else {
    ASSERT_OK(MPI_Recv(&pid, 1, MPI_INT, 0, 0, kWorld, MPI_STATUS_IGNORE));
    ASSERT_EQ(kill(pid, SIGUSR1), 0);
  }
}

// The first long messages of a job and its first communicators are numbered alike, so it runs alone.
TEST(Contexts, TheLibrarysOwnMessagesReachNoCommunicator) {
  std::vector<MPI_Comm> idle(8);
  std::vector<MPI_Request> decoys(idle.size());
  for (size_t i = 0; i < idle.size(); i++) {
    ASSERT_OK(MPI_Comm_dup(kWorld, &idle[i]));
    ASSERT_OK(MPI_Irecv(nullptr, 0, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, idle[i], &decoys[i]));
  }
  for (Shape shape : shapes()) {
    Payload out(shape, (5 << 20) / sizeof(int), 1), in(shape, out.count);
    ASSERT_OK(MPI_Sendrecv(PAYLOAD(out), next_rank(), 0, PAYLOAD(in), previous_rank(), 0, kWorld,
                           MPI_STATUS_IGNORE));
    EXPECT_TRUE(in.holds(1));
  }
  for (size_t i = 0; i < idle.size(); i++) {
    MPI_Status status;
    int cancelled = 0;
    ASSERT_OK(MPI_Cancel(&decoys[i]));
    ASSERT_OK(MPI_Wait(&decoys[i], &status));
    ASSERT_OK(MPI_Test_cancelled(&status, &cancelled));
    EXPECT_TRUE(cancelled);
    ASSERT_OK(MPI_Comm_free(&idle[i]));
  }
}

TEST(Huge, AMessagePassesTwoGiB) {
  const size_t count = 300000000, two_gib = size_t{1} << 28;
  void *memory =
      mmap(nullptr, count * sizeof(double), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  ASSERT_NE(memory, MAP_FAILED);
  madvise(memory, count * sizeof(double), MADV_HUGEPAGE);
  auto *values = static_cast<double *>(memory);
  const size_t places[] = {0, two_gib - 1, two_gib, two_gib + 1, count - 1};
  if (rank_in() == 0) {
    for (size_t place : places) values[place] = static_cast<double>(place + 1);
    ASSERT_OK(MPI_Send(values, count, MPI_DOUBLE, 1, 0, kWorld));
  } else {
    MPI_Status status;
    MPI_Count bytes = 0;
    ASSERT_OK(MPI_Recv_c(values, count * sizeof(double), MPI_BYTE, 0, 0, kWorld, &status));
    ASSERT_OK(MPI_Get_count_c(&status, MPI_BYTE, &bytes));
    EXPECT_EQ(bytes, static_cast<MPI_Count>(count * sizeof(double)));
    EXPECT_EQ(count_in(status, MPI_BYTE), MPI_UNDEFINED);
    for (size_t place : places) EXPECT_EQ(values[place], static_cast<double>(place + 1));
  }
  munmap(memory, count * sizeof(double));
}

// Sends 16 MiB from a rank that then stays out of MPI for a while. Returns how often a direct copy was made.
long send_and_stay_away(int sender) {
  Variable direct_copies("halyard_shm_direct_operations");
  Payload data({Memory::host, 1}, 4 << 20, rank_in() == sender ? 3 : Payload::kBlank);
  MPI_Request request;
  MPI_Barrier(kWorld);
  if (rank_in() == sender) {
    MPI_Isend(PAYLOAD(data), 1 - sender, 0, kWorld, &request);
    usleep(500000);
  } else {
    MPI_Irecv(PAYLOAD(data), sender, 0, kWorld, &request);
  }
  EXPECT_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_SUCCESS);
  EXPECT_TRUE(data.holds(3));
  return direct_copies.value();
}

// Rank 1 may not read from the start. Rank 0 loses the right after it has used it.
TEST(Refused, LongMessagesArriveWithoutDirectCopies) {
  if (rank_in() == 1) refuse(SYS_process_vm_readv);
  EXPECT_EQ(send_and_stay_away(0), 0);
  send_and_stay_away(1);
  refuse(SYS_process_vm_readv);
  refuse(SYS_process_vm_writev);
  EXPECT_EQ(send_and_stay_away(1), 0);
}

TEST(Threads, EachHasItsOwnConversation) {
  std::vector<std::thread> threads;
  threads.reserve(4);
  for (int tag = 0; tag < 4; tag++)
    threads.emplace_back([tag] {
      for (int round = 0; round < 60; round++) {
        int count = kFewCounts[(round + tag) % kFewCounts.size()];
        Payload out({Memory::host, 1 + round % 2}, count, round + tag), in({Memory::host, 1}, count);
        ASSERT_OK(MPI_Sendrecv(PAYLOAD(out), next_rank(), tag, PAYLOAD(in), previous_rank(), tag, kWorld,
                               MPI_STATUS_IGNORE));
        ASSERT_TRUE(in.holds(round + tag));
      }
    });
  for (std::thread &thread : threads) thread.join();
}

TEST(Threads, EachReadsTheCauseOfItsOwnErrors) {
  std::vector<std::thread> threads;
  threads.reserve(4);
  for (int tag = 10; tag < 14; tag++)
    threads.emplace_back([tag] {
      for (int round = 0; round < 500; round++) {
        int values[2] = {0, 0};
        std::string text = error_text(MPI_Send(values, 1, MPI_INT, tag, 0, kWorld));
        ASSERT_NE(text.find("dest is " + std::to_string(tag)), std::string::npos) << text;
        // Any thread's poll may find this error.
        MPI_Request request;
        ASSERT_OK(MPI_Irecv(values, 1, MPI_INT, previous_rank(), tag, kWorld, &request));
        ASSERT_OK(MPI_Send(std::vector<int>(2).data(), 2, MPI_INT, next_rank(), tag, kWorld));
        text = error_text(MPI_Wait(&request, MPI_STATUS_IGNORE));
        ASSERT_NE(text.find("with tag " + std::to_string(tag)), std::string::npos) << text;
      }
    });
  for (std::thread &thread : threads) thread.join();
}

TEST(Threads, ASleeperIsWokenByAnotherThreadsCall) {
  int value = 0, flag = 0;
  MPI_Request request;
  MPI_Status status;
  ASSERT_OK(MPI_Irecv(&value, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &request));
  std::thread other([copy = request]() mutable {
    usleep(20000);
    MPI_Cancel(&copy);
  });
  EXPECT_CLASS(MPI_Wait(&request, &status), MPI_SUCCESS);
  other.join();
  ASSERT_OK(MPI_Test_cancelled(&status, &flag));
  EXPECT_TRUE(flag);
}

}  // namespace
