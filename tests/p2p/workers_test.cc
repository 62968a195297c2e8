// Threads on communicators of their own, which belong to different workers.
#include <unistd.h>

#include <functional>
#include <numeric>
#include <thread>

#include "tests/p2p/payload.h"
#include "tests/support/variable.h"

namespace {

class Workers : public testing::Test {
 protected:
  static constexpr int kThreads = 8;

  Workers() {
    for (MPI_Comm &comm : comms_) MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  }
  ~Workers() override {
    for (MPI_Comm &comm : comms_) MPI_Comm_free(&comm);
  }

  static void in_threads(const std::function<void(int)> &body) {
    std::vector<std::thread> threads;
    threads.reserve(kThreads);
    for (int i = 0; i < kThreads; i++) threads.emplace_back(body, i);
    for (std::thread &thread : threads) thread.join();
  }

  void exchange(int thread, int rounds) const {
    for (int round = 0; round < rounds; round++) {
      int out = round * kThreads + thread, in = -1;
      MPI_Request requests[2];
      MPI_Irecv(&in, 1, MPI_INT, previous_, 0, comms_[thread], &requests[0]);
      MPI_Isend(&out, 1, MPI_INT, next_, 0, comms_[thread], &requests[1]);
      ASSERT_OK(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
      ASSERT_EQ(in, out);
    }
  }

  MPI_Comm comms_[kThreads] = {};
  const int rank_ = rank_in(), next_ = next_rank(), previous_ = previous_rank();
};

TEST_F(Workers, OneThatIsUnusedHasNoEndpoint) {
  Variable endpoints("halyard_endpoints", MPI_T_PVAR_CLASS_LEVEL);
  long before = endpoints.value();
  MPI_Comm more[20];
  for (MPI_Comm &comm : more) ASSERT_OK(MPI_Comm_dup(MPI_COMM_WORLD, &comm));
  EXPECT_LE(endpoints.value() - before, 1);  // the other rank may have begun the exchange below
  exchange(0, 1);
  EXPECT_GT(endpoints.value(), before);
  EXPECT_LE(endpoints.value() - before, 2);
  for (MPI_Comm &comm : more) ASSERT_OK(MPI_Comm_free(&comm));
}

// A thread that loses its core for long has its worker polled by another, and may meet that one when it
// returns.
TEST_F(Workers, ThreadsDoNotWaitForEachOthersLocks) {
  const int rounds = 1000;
  in_threads([&](int thread) { exchange(thread, 1); });
  Variable waits("halyard_lock_waits");
  in_threads([&](int thread) { exchange(thread, rounds); });
  long counted = waits.value();
  printf("rank %d waited for a lock %ld times in %d messages\n", rank_, counted, kThreads * rounds);
  EXPECT_LT(counted, kThreads * rounds / 100);
}

// The data has gaps, so its sender must move it. That thread has ended, and only another worker is waited on.
TEST_F(Workers, AWaitOnOneLetsTheOthersFinish) {
  for (bool polling : {false, true}) {
    Payload data({Memory::host, 2}, 1 << 20, rank_ == 0 ? 4 : Payload::kBlank);
    if (rank_ == 0) {
      MPI_Request send, answer;
      std::thread([&] { MPI_Isend(PAYLOAD(data), 1, 0, comms_[0], &send); }).join();
      ASSERT_OK(MPI_Irecv(nullptr, 0, MPI_INT, 1, 0, comms_[1], &answer));
      for (int done = 0; polling && done == 0;) ASSERT_OK(MPI_Test(&answer, &done, MPI_STATUS_IGNORE));
      ASSERT_OK(MPI_Wait(&answer, MPI_STATUS_IGNORE));
      ASSERT_OK(MPI_Wait(&send, MPI_STATUS_IGNORE));
    } else if (rank_ == 1) {
      ASSERT_OK(MPI_Recv(PAYLOAD(data), 0, 0, comms_[0], MPI_STATUS_IGNORE));
      ASSERT_OK(MPI_Send(nullptr, 0, MPI_INT, 0, 0, comms_[1]));
      EXPECT_TRUE(data.holds(4));
    }
  }
}

// The progress thread leaves a worker to a thread that polls it, and serves the others. It must come back
// when that thread has gone. Rank 0 stays outside MPI until rank 1 has answered through its window.
TEST_F(Workers, OneThatItsThreadHasLeftIsServedAgain) {
  int words[2] = {0, 0};
  const int rounds = 5, asked = 0, answered = 1;
  MPI_Win win;
  ASSERT_OK(MPI_Win_create(words, sizeof words, sizeof(int), MPI_INFO_NULL, comms_[0], &win));
  ASSERT_OK(MPI_Win_lock_all(MPI_MODE_NOCHECK, win));
  for (int round = 1; round <= rounds && rank_ == 0; round++) {
    std::thread([&] {
      for (int call = 0; call < 32; call++) MPI_Win_sync(win);  // one of them polls
    }).join();
    usleep(10000);
    __atomic_store_n(&words[asked], round, __ATOMIC_SEQ_CST);
    for (int nap = 0; nap < 20000 && __atomic_load_n(&words[answered], __ATOMIC_SEQ_CST) < round; nap++)
      usleep(1000);
    EXPECT_EQ(__atomic_load_n(&words[answered], __ATOMIC_SEQ_CST), round);
  }
  for (int seen = 0, last = 0; last < rounds && rank_ == 1;) {
    ASSERT_OK(MPI_Fetch_and_op(nullptr, &seen, MPI_INT, 0, asked, MPI_NO_OP, win));
    ASSERT_OK(MPI_Win_flush(0, win));
    last = seen;
    ASSERT_OK(MPI_Accumulate(&last, 1, MPI_INT, 0, answered, 1, MPI_INT, MPI_REPLACE, win));
    ASSERT_OK(MPI_Win_flush(0, win));
  }
  ASSERT_OK(MPI_Win_unlock_all(win));
  ASSERT_OK(MPI_Win_free(&win));
}

TEST_F(Workers, OneCallWaitsForRequestsOfSeveral) {
  in_threads([&](int thread) {
    std::vector<int> in(kThreads, -1), want(kThreads, thread);
    std::vector<MPI_Request> requests(2 * static_cast<size_t>(kThreads));
    for (int round = 0; round < 20; round++) {
      for (int i = 0; i < kThreads; i++) {
        MPI_Irecv(&in[i], 1, MPI_INT, previous_, thread, comms_[(i + thread) % kThreads], &requests[i]);
        MPI_Issend(&thread, 1, MPI_INT, next_, thread, comms_[i], &requests[kThreads + i]);
      }
      ASSERT_OK(MPI_Waitall(2 * kThreads, requests.data(), MPI_STATUSES_IGNORE));
      ASSERT_EQ(in, want);
    }
  });
}

// An attribute's callback in MPI_Comm_free holds all locks, so a thread that needed one would never end.
void with_all_locks_held(std::function<void()> body) {
  auto run = [](MPI_Comm, int, void *value, void *) {
    (*static_cast<std::function<void()> *>(value))();
    return static_cast<int>(MPI_SUCCESS);
  };
  int key = MPI_KEYVAL_INVALID;
  MPI_Comm comm;
  ASSERT_OK(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, run, &key, nullptr));
  ASSERT_OK(MPI_Comm_dup(MPI_COMM_SELF, &comm));
  ASSERT_OK(MPI_Comm_set_attr(comm, key, &body));
  ASSERT_OK(MPI_Comm_free(&comm));
  ASSERT_OK(MPI_Comm_free_keyval(&key));
}

TEST_F(Workers, ThreadsMarkPartitionsReadyWithoutWaitingForALock) {
  const int each = 16, partitions = kThreads * each, ints = 50;
  std::vector<int> out(static_cast<size_t>(partitions) * ints), in(out.size());
  MPI_Request requests[2];
  ASSERT_OK(MPI_Psend_init(out.data(), partitions, ints, MPI_INT, next_, 0, comms_[0], MPI_INFO_NULL,
                           &requests[0]));
  ASSERT_OK(MPI_Precv_init(in.data(), partitions, ints, MPI_INT, previous_, 0, comms_[0], MPI_INFO_NULL,
                           &requests[1]));
  auto mark_all = [&] {
    in_threads([&](int thread) {
      for (int i = 0; i < each; i++) ASSERT_OK(MPI_Pready(i * kThreads + thread, requests[0]));
    });
  };
  for (int round = 0; round < 20; round++) {
    std::iota(out.begin(), out.end(), round);
    ASSERT_OK(MPI_Startall(2, requests));
    if (round % 2 == 0)
      mark_all();
    else
      with_all_locks_held(mark_all);
    ASSERT_OK(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
    ASSERT_EQ(in, out);
  }
  for (MPI_Request &request : requests) ASSERT_OK(MPI_Request_free(&request));
}

TEST_F(Workers, CollectivesAndWindowsShareADatatype) {
  MPI_Datatype every_other;
  MPI_Type_vector(4, 1, 2, MPI_INT, &every_other);
  MPI_Type_commit(&every_other);
  const int size = size_of();
  in_threads([&](int thread) {
    std::vector<int> exposed(8, 0), ones(8, 1);
    MPI_Win win;
    ASSERT_OK(
        MPI_Win_create(exposed.data(), 8 * sizeof(int), sizeof(int), MPI_INFO_NULL, comms_[thread], &win));
    for (int round = 1; round <= 20; round++) {
      int sum = thread + round;
      ASSERT_OK(MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comms_[thread]));
      ASSERT_EQ(sum, size * (thread + round));
      ASSERT_OK(MPI_Win_fence(0, win));
      ASSERT_OK(MPI_Accumulate(ones.data(), 1, every_other, next_, 0, 1, every_other, MPI_SUM, win));
      ASSERT_OK(MPI_Win_fence(0, win));
      ASSERT_EQ(exposed, (std::vector<int>{round, 0, round, 0, round, 0, round, 0}));
    }
    ASSERT_OK(MPI_Win_free(&win));
  });
  MPI_Type_free(&every_other);
}

// This comes last, because a worker that has used the GPU shares the process lock for good.
TEST_F(Workers, SomeUseTheGpuWhileOthersDoNot) {
  in_threads([&](int thread) {
    for (int round = 0; round < 12; round++) {
      Memory memory = thread % 2 == 0 && (round + rank_) % 3 != 0 ? memory_kinds().back() : Memory::host;
      int count = kFewCounts[round % kFewCounts.size()];
      Payload out({memory, 1 + round % 2}, count, round + thread), in({Memory::host, 1}, count);
      ASSERT_OK(
          MPI_Sendrecv(PAYLOAD(out), next_, 0, PAYLOAD(in), previous_, 0, comms_[thread], MPI_STATUS_IGNORE));
      ASSERT_TRUE(in.holds(round + thread));
    }
  });
}

}  // namespace
