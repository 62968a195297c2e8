// The rules of requests, statuses and attached buffers. Most need one process only.
#include <deque>
#include <functional>

#include "tests/p2p/payload.h"
#include "tests/support/absence.h"

namespace {

const MPI_Comm kSelf = MPI_COMM_SELF;
constexpr int kUntouched = 12345;

bool cancelled(const MPI_Status &status) {
  int flag = -1;
  MPI_Test_cancelled(&status, &flag);
  return flag != 0;
}

bool is_done(MPI_Request request) {
  int flag = 0;
  for (int i = 0; i < 20 && flag == 0; i++) MPI_Request_get_status(request, &flag, MPI_STATUS_IGNORE);
  return flag != 0;
}

TEST(Requests, NullAndInactiveOnesGiveEmptyAnswers) {
  int value = 0, index = 0, flag = 0, indices[2];
  MPI_Request requests[2] = {MPI_REQUEST_NULL};
  MPI_Status status = {};
  ASSERT_OK(MPI_Recv_init(&value, 1, MPI_INT, 0, 0, kSelf, &requests[1]));
  ASSERT_OK(MPI_Testany(2, requests, &index, &flag, &status));
  EXPECT_TRUE(flag && index == MPI_UNDEFINED && status.MPI_SOURCE == MPI_ANY_SOURCE &&
              status.MPI_TAG == MPI_ANY_TAG);
  ASSERT_OK(MPI_Waitsome(2, requests, &index, indices, MPI_STATUSES_IGNORE));
  EXPECT_EQ(index, MPI_UNDEFINED);
  ASSERT_OK(MPI_Wait(&requests[1], &status));
  EXPECT_TRUE(count_in(status) == 0 && !cancelled(status) && requests[1] != MPI_REQUEST_NULL);
  ASSERT_OK(MPI_Request_free(&requests[1]));
}

TEST(Requests, NoProcessEndsAtOnce) {
  int value = 3;
  MPI_Status statuses[3];
  MPI_Message message;
  ASSERT_OK(MPI_Ssend(&value, 1, MPI_INT, MPI_PROC_NULL, 0, kSelf));
  ASSERT_OK(MPI_Recv(&value, 1, MPI_INT, MPI_PROC_NULL, 0, kSelf, &statuses[0]));
  ASSERT_OK(MPI_Mprobe(MPI_PROC_NULL, 0, kSelf, &message, &statuses[1]));
  EXPECT_EQ(message, MPI_MESSAGE_NO_PROC);
  ASSERT_OK(MPI_Mrecv(&value, 1, MPI_INT, &message, &statuses[2]));
  for (const MPI_Status &status : statuses)
    EXPECT_TRUE(status.MPI_SOURCE == MPI_PROC_NULL && status.MPI_TAG == MPI_ANY_TAG && count_in(status) == 0);
}

TEST(Requests, AnEmptyMessageNeedsNoDatatype) {
  ASSERT_OK(MPI_Sendrecv(nullptr, 0, MPI_DATATYPE_NULL, 0, 0, nullptr, 0, MPI_DATATYPE_NULL, 0, 0, kSelf,
                         MPI_STATUS_IGNORE));
}

TEST(Requests, AMessageThatEndsInsideAnElementIsAnError) {
  Payload in({Memory::host, 2}, 4);
  EXPECT_CLASS(MPI_Sendrecv("abcde", 5, MPI_CHAR, 0, 0, PAYLOAD(in), 0, 0, kSelf, MPI_STATUS_IGNORE),
               MPI_ERR_TYPE);
  MPI_Request request;
  ASSERT_OK(MPI_Isendrecv("abcde", 5, MPI_CHAR, 0, 0, PAYLOAD(in), 0, 0, kSelf, &request));
  EXPECT_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_TYPE);
}

TEST(Requests, EachFamilyReportsOnlyWhatIsDone) {
  int values[3], flag = 1, index = -1, count = -1, indices[3];
  MPI_Request requests[3];
  MPI_Status statuses[3];
  for (int tag = 0; tag < 3; tag++)
    ASSERT_OK(MPI_Irecv(&values[tag], 1, MPI_INT, 0, tag, kSelf, &requests[tag]));
  ASSERT_OK(MPI_Testsome(3, requests, &count, indices, statuses));
  EXPECT_EQ(count, 0);
  for (int tag : {2, 1}) ASSERT_OK(MPI_Ssend(&tag, 1, MPI_INT, 0, tag, kSelf));
  ASSERT_OK(MPI_Testall(3, requests, &flag, statuses));
  EXPECT_FALSE(flag);
  ASSERT_OK(MPI_Request_get_status_all(2, requests + 1, &flag, statuses));
  EXPECT_TRUE(flag && statuses[1].MPI_TAG == 2);
  ASSERT_OK(MPI_Request_get_status_any(3, requests, &index, &flag, statuses));
  EXPECT_TRUE(flag && index == 1);
  ASSERT_OK(MPI_Request_get_status_some(3, requests, &count, indices, statuses));
  EXPECT_TRUE(count == 2 && requests[1] != MPI_REQUEST_NULL);
  ASSERT_OK(MPI_Waitsome(3, requests, &count, indices, statuses));
  EXPECT_TRUE(count == 2 && indices[0] == 1 && indices[1] == 2 && requests[2] == MPI_REQUEST_NULL);
  ASSERT_OK(MPI_Send(&count, 1, MPI_INT, 0, 0, kSelf));
  ASSERT_OK(MPI_Waitany(3, requests, &index, statuses));
  EXPECT_TRUE(index == 0 && values[0] == 2);
}

TEST(Requests, WaitallWritesEveryErrorField) {
  for (int room : {2, 1}) {
    int out[2] = {1, 2}, in[2];
    MPI_Request requests[3];
    MPI_Status statuses[3];
    for (MPI_Status &status : statuses) status.MPI_ERROR = kUntouched;
    ASSERT_OK(MPI_Isend(out, 2, MPI_INT, 0, 9, kSelf, &requests[0]));
    ASSERT_OK(MPI_Irecv(in, room, MPI_INT, 0, 9, kSelf, &requests[1]));
    ASSERT_OK(MPI_Ibarrier(kSelf, &requests[2]));
    int err = MPI_Waitall(3, requests, statuses);
    EXPECT_CLASS(err, room == 2 ? MPI_SUCCESS : MPI_ERR_IN_STATUS);
    for (int i : {0, 2}) EXPECT_EQ(statuses[i].MPI_ERROR, MPI_SUCCESS);
    EXPECT_EQ(statuses[1].MPI_ERROR, room == 2 ? MPI_SUCCESS : MPI_ERR_TRUNCATE);
    EXPECT_FALSE(cancelled(statuses[2]));
  }
  EXPECT_NE(
      error_text(MPI_ERR_TRUNCATE).find("from rank 0 with tag 9 has 8 bytes, and the receive buffer holds 4"),
      std::string::npos);
}

TEST(Requests, ACancelledReceiveLeavesItsBufferAndCanStartAgain) {
  for (Shape shape : shapes()) {
    Payload in(shape, 4), out(shape, 4, 1);
    MPI_Request request;
    MPI_Status status;
    ASSERT_OK(MPI_Recv_init(PAYLOAD(in), MPI_ANY_SOURCE, 0, kSelf, &request));
    for (bool matched : {false, true}) {
      ASSERT_OK(MPI_Start(&request));
      if (matched) ASSERT_OK(MPI_Ssend(PAYLOAD(out), 0, 0, kSelf));
      ASSERT_OK(MPI_Cancel(&request));
      ASSERT_OK(MPI_Wait(&request, &status));
      EXPECT_EQ(cancelled(status), !matched);
      EXPECT_TRUE(in.holds(matched ? 1 : Payload::kBlank));
    }
    ASSERT_OK(MPI_Request_free(&request));
  }
}

TEST(Requests, ASynchronousSendWaitsForItsMatchOrIsCancelled) {
  for (Shape shape : shapes())
    for (int count : kFewCounts) {
      Payload out(shape, count, 1);
      MPI_Request request;
      MPI_Status status;
      int seen = 1;
      ASSERT_OK(MPI_Issend(PAYLOAD(out), next_rank(), 0, MPI_COMM_WORLD, &request));
      ASSERT_OK(MPI_Barrier(MPI_COMM_WORLD));
      EXPECT_FALSE(is_done(request));
      ASSERT_OK(MPI_Cancel(&request));
      ASSERT_OK(MPI_Wait(&request, &status));
      EXPECT_TRUE(cancelled(status));
      ASSERT_OK(MPI_Barrier(MPI_COMM_WORLD));
      ASSERT_OK(MPI_Iprobe(previous_rank(), 0, MPI_COMM_WORLD, &seen, MPI_STATUS_IGNORE));
      EXPECT_FALSE(seen);
      ASSERT_OK(MPI_Barrier(MPI_COMM_WORLD));
    }
}

// Rank 1 stays out of MPI until rank 0 has cancelled its sends and waited for them. It has posted a receive
// for the first or not. What it then gets must be just the sends that were not cancelled, in order.
TEST(Requests, CancellingNeedsNoCallByAReceiverOnThisNode) {
  if (size_of() != 2 || getenv("HALYARD_TRANSPORT") != nullptr)
    GTEST_SKIP() << "needs two ranks that share memory";
  const struct {
    decltype(MPI_Isend) *send;
    int count, sends;
    bool received_in_part;
  } cases[] = {{MPI_Issend, 3, 40, false},
               {MPI_Isend, 15000, 30, false},
               {MPI_Isend, 300001, 2, false},
               {MPI_Isend, 1000001, 1, true}};
  for (const auto &c : cases)
    for (Shape shape : shapes())
      for (bool posted : {false, true}) {
        if (c.received_in_part && (shape.memory != Memory::host || shape.stride == 1 || !posted)) continue;
        SCOPED_TRACE(testing::Message()
                     << c.count << " " << shape.memory << " " << shape.stride << " " << posted);
        std::vector<MPI_Request> requests(c.sends, MPI_REQUEST_NULL);
        std::vector<MPI_Status> statuses(c.sends);
        Payload data(shape, c.count, rank_in() == 0 ? 1 : Payload::kBlank);
        Absence absence(1);
        auto start_sends = [&] {
          for (int i = 0; i < c.sends && rank_in() == 0; i++)
            ASSERT_OK(c.send(PAYLOAD(data), 1, i, MPI_COMM_WORLD, &requests[i]));
        };
        if (c.received_in_part) start_sends();
        if (c.received_in_part && rank_in() == 1)
          ASSERT_OK(MPI_Probe(0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
        // An envelope may leave only in a later call of its sender.
        if (c.received_in_part) ASSERT_OK(MPI_Barrier(MPI_COMM_WORLD));
        if (posted && rank_in() == 1)
          ASSERT_OK(MPI_Irecv(PAYLOAD(data), 0, 0, MPI_COMM_WORLD, requests.data()));
        absence.during([&] {
          if (!c.received_in_part) start_sends();
          for (int i = c.sends; i-- > 0;) ASSERT_OK(MPI_Cancel(&requests[i]));
          ASSERT_OK(MPI_Waitall(c.sends, requests.data(), statuses.data()));
          data.fill(2);
        });
        int sent =
            static_cast<int>(std::find_if(statuses.begin(), statuses.end(), cancelled) - statuses.begin());
        ASSERT_OK(MPI_Bcast(&sent, 1, MPI_INT, 0, MPI_COMM_WORLD));
        if (c.count != 15000) EXPECT_EQ(sent, c.received_in_part ? 1 : 0);
        if (rank_in() != 1) continue;
        if (posted && sent == 0) ASSERT_OK(MPI_Cancel(requests.data()));
        ASSERT_OK(MPI_Wait(requests.data(), statuses.data()));
        EXPECT_EQ(cancelled(statuses[0]), posted && sent == 0);
        for (int i = 0; i < sent; i++) {
          if (i > 0 || !posted) ASSERT_OK(MPI_Recv(PAYLOAD(data), 0, i, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
          EXPECT_TRUE(data.holds(1));
          data.fill(Payload::kBlank);
        }
        int seen = 1;
        ASSERT_OK(MPI_Iprobe(0, MPI_ANY_TAG, MPI_COMM_WORLD, &seen, MPI_STATUS_IGNORE));
        EXPECT_TRUE(seen == 0 && data.holds(Payload::kBlank));
      }
}

// Inside a node, the messages to the absent rank hold all of their sender's shared buffers.
TEST(Requests, AnAbsentReceiverHoldsUpNoOther) {
  if (size_of() < 3) GTEST_SKIP() << "needs three ranks";
  const Shape shape = {Memory::host, 1};
  const int rank = rank_in();
  std::vector<MPI_Request> requests(100, MPI_REQUEST_NULL);
  Payload held(shape, 1500, rank == 0 ? 1 : Payload::kBlank);
  Absence(1).during([&] {
    for (MPI_Request &request : requests)
      if (rank == 0) ASSERT_OK(MPI_Isend(PAYLOAD(held), 1, 0, MPI_COMM_WORLD, &request));
    for (int count : {300, 30001, 300001}) {
      Payload data(shape, count, rank == 0 ? 2 : Payload::kBlank);
      if (rank == 0) ASSERT_OK(MPI_Send(PAYLOAD(data), 2, 0, MPI_COMM_WORLD));
      if (rank == 2) ASSERT_OK(MPI_Recv(PAYLOAD(data), 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
      EXPECT_TRUE(rank != 2 || data.holds(2));
    }
  });
  for (size_t i = 0; i < requests.size() && rank == 1; i++) {
    held.fill(Payload::kBlank);
    ASSERT_OK(MPI_Recv(PAYLOAD(held), 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    EXPECT_TRUE(held.holds(1));
  }
  ASSERT_OK(MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE));
}

// One cancellation of each kind that needs rank 1, which meanwhile stays out of MPI.
TEST(Requests, WaitingAfterACancellationIsLocal) {
  enum Fate { unmatched, probed, posted };
  struct Case {
    decltype(MPI_Isend) *send;
    Shape shape;
    int count;
    Fate fate;
  };
  std::vector<Case> cases;
  for (Shape shape : shapes())
    for (Fate fate : {probed, posted, unmatched}) {
      cases.push_back({MPI_Issend, shape, 3, fate});
      for (int count : {70001, 1100001}) cases.push_back({MPI_Isend, shape, count, fate});
    }
  cases.insert(cases.end(), 500, {MPI_Issend, {Memory::host, 1}, 1, unmatched});  // more than the tickets
  const int total = static_cast<int>(cases.size());
  std::deque<Payload> data;
  std::vector<MPI_Request> requests(total, MPI_REQUEST_NULL);
  std::vector<MPI_Message> messages(total);
  std::vector<MPI_Status> statuses(total);
  Absence absence(1);
  for (const Case &c : cases) data.emplace_back(c.shape, c.count, rank_in() == 0 ? 1 : Payload::kBlank);
  for (int i = 0; i < total && rank_in() == 0; i++)
    ASSERT_OK(cases[i].send(PAYLOAD(data[i]), 1, i, MPI_COMM_WORLD, &requests[i]));
  for (int i = 0; i < total && rank_in() == 1; i++)
    if (cases[i].fate == probed) ASSERT_OK(MPI_Mprobe(0, i, MPI_COMM_WORLD, &messages[i], MPI_STATUS_IGNORE));
  ASSERT_OK(MPI_Barrier(MPI_COMM_WORLD));
  for (int i = 0; i < total && rank_in() == 1; i++)
    if (cases[i].fate == posted) ASSERT_OK(MPI_Irecv(PAYLOAD(data[i]), 0, i, MPI_COMM_WORLD, &requests[i]));
  std::vector<int> withdrawn(total);
  absence.during([&] {
    if (rank_in() != 0) return;
    for (MPI_Request &request : requests) ASSERT_OK(MPI_Cancel(&request));
    ASSERT_OK(MPI_Waitall(total, requests.data(), statuses.data()));
    for (Payload &payload : data) payload.fill(2);
    std::transform(statuses.begin(), statuses.end(), withdrawn.begin(), cancelled);
  });
  ASSERT_OK(MPI_Bcast(withdrawn.data(), total, MPI_INT, 0, MPI_COMM_WORLD));
  for (int i = 0; i < total && rank_in() == 1; i++) {
    if (cases[i].fate != posted) EXPECT_EQ(withdrawn[i], cases[i].fate == unmatched) << i;
    if (cases[i].fate == probed) ASSERT_OK(MPI_Imrecv(PAYLOAD(data[i]), &messages[i], &requests[i]));
    if (cases[i].fate == posted && withdrawn[i] != 0) ASSERT_OK(MPI_Cancel(&requests[i]));
    ASSERT_OK(MPI_Wait(&requests[i], MPI_STATUS_IGNORE));
    EXPECT_TRUE(data[i].holds(withdrawn[i] != 0 ? Payload::kBlank : 1)) << i;
  }
  int seen = 1;
  ASSERT_OK(MPI_Iprobe(0, MPI_ANY_TAG, MPI_COMM_WORLD, &seen, MPI_STATUS_IGNORE));
  EXPECT_FALSE(seen);
  ASSERT_OK(MPI_Barrier(MPI_COMM_WORLD));
}

TEST(Requests, EitherTheMatchOrTheCancellationWins) {
  const int rounds = 2000;
  std::vector<int> delivered, received;
  for (int round = 0; round <= rounds && rank_in() == 0; round++) {
    MPI_Request request;
    MPI_Status status;
    int flag = 0;
    ASSERT_OK(MPI_Issend(&round, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, &request));
    for (int i = 0; i < round % 8; i++) MPI_Request_get_status(request, &flag, MPI_STATUS_IGNORE);
    if (round < rounds) ASSERT_OK(MPI_Cancel(&request));
    ASSERT_OK(MPI_Wait(&request, &status));
    if (!cancelled(status)) delivered.push_back(round);
  }
  for (int round = 0; round < rounds && rank_in() == 1; received.push_back(round))
    ASSERT_OK(MPI_Recv(&round, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
  if (rank_in() == 1) ASSERT_OK(MPI_Send(received.data(), received.size(), MPI_INT, 0, 0, MPI_COMM_WORLD));
  if (rank_in() != 0) return;
  MPI_Status status;
  received.resize(rounds + 1);
  ASSERT_OK(MPI_Recv(received.data(), rounds + 1, MPI_INT, 1, 0, MPI_COMM_WORLD, &status));
  received.resize(count_in(status));
  EXPECT_EQ(received, delivered);
}

TEST(Requests, AnExchangeThatHasReceivedNothingIsCancelled) {
  Payload out({Memory::host, 1}, 70001, 1), in({Memory::host, 1}, 70001);
  MPI_Request request;
  MPI_Status status;
  int seen = 1;
  ASSERT_OK(MPI_Isendrecv(PAYLOAD(out), 0, 1, PAYLOAD(in), 0, 2, kSelf, &request));
  ASSERT_OK(MPI_Cancel(&request));
  ASSERT_OK(MPI_Wait(&request, &status));
  ASSERT_OK(MPI_Iprobe(0, 1, kSelf, &seen, MPI_STATUS_IGNORE));
  EXPECT_TRUE(cancelled(status) && seen == 0 && in.holds(Payload::kBlank));
}

TEST(Requests, AFreedSendStillArrives) {
  Payload out({Memory::host, 2}, 70001, 1), in({Memory::host, 1}, 70001);
  MPI_Request request;
  MPI_Datatype copy;
  ASSERT_OK(MPI_Type_dup(out.type, &copy));
  ASSERT_OK(MPI_Isend(out.data(), out.count, copy, next_rank(), 0, MPI_COMM_WORLD, &request));
  ASSERT_OK(MPI_Request_free(&request));
  ASSERT_OK(MPI_Type_free(&copy));
  ASSERT_OK(MPI_Recv(PAYLOAD(in), previous_rank(), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
  EXPECT_TRUE(in.holds(1));
  ASSERT_OK(MPI_Barrier(MPI_COMM_WORLD));
}

TEST(Requests, GeneralizedOnesCallBackInOrder) {
  auto query = [](void *log, MPI_Status *status) {
    *static_cast<std::string *>(log) += "query ";
    MPI_Status_set_source(status, 4);
    return MPI_Status_set_elements(status, MPI_INT, 6);
  };
  auto release = [](void *log) { return *static_cast<std::string *>(log) += "free", int{MPI_ERR_OTHER}; };
  auto cancel = [](void *log, int) {
    return *static_cast<std::string *>(log) += "cancel ", int{MPI_SUCCESS};
  };
  std::string log;
  MPI_Request request;
  MPI_Status status;
  ASSERT_OK(MPI_Grequest_start(query, release, cancel, &log, &request));
  EXPECT_FALSE(is_done(request));
  ASSERT_OK(MPI_Cancel(&request));
  ASSERT_OK(MPI_Grequest_complete(request));
  EXPECT_TRUE(is_done(request));
  EXPECT_CLASS(MPI_Wait(&request, &status), MPI_ERR_OTHER);
  EXPECT_TRUE(status.MPI_SOURCE == 4 && count_in(status) == 6);
  EXPECT_EQ(log, "cancel query query free");
}

TEST(Requests, BufferedSendsStayWithinTheirBuffer) {
  Payload out({Memory::host, 1}, 70001, 1), in({Memory::host, 1}, 70001);
  std::vector<char> space(out.count * sizeof(int) + MPI_BSEND_OVERHEAD);
  MPI_Request flush;
  EXPECT_CLASS(MPI_Bsend(PAYLOAD(out), 0, 0, kSelf), MPI_ERR_BUFFER);
  ASSERT_OK(MPI_Comm_attach_buffer(kSelf, space.data(), static_cast<int>(space.size())));
  ASSERT_OK(MPI_Bsend(PAYLOAD(out), 0, 0, kSelf));
  EXPECT_CLASS(MPI_Ibsend(PAYLOAD(out), 0, 0, kSelf, &flush), MPI_ERR_BUFFER);
  ASSERT_OK(MPI_Comm_iflush_buffer(kSelf, &flush));
  EXPECT_FALSE(is_done(flush));
  ASSERT_OK(MPI_Recv(PAYLOAD(in), 0, 0, kSelf, MPI_STATUS_IGNORE));
  ASSERT_OK(MPI_Wait(&flush, MPI_STATUS_IGNORE));
  void *address = nullptr;
  int size = 0;
  ASSERT_OK(MPI_Comm_detach_buffer(kSelf, &address, &size));
  EXPECT_TRUE(in.holds(1) && address == space.data() && size == static_cast<int>(space.size()));
}

TEST(Requests, MisuseGetsItsClass) {
  int value = 0;
  MPI_Request plain, partitioned, null = MPI_REQUEST_NULL,
                                  foreign = reinterpret_cast<MPI_Request>(MPI_COMM_SELF);
  ASSERT_OK(MPI_Isend(&value, 1, MPI_INT, MPI_PROC_NULL, 0, kSelf, &plain));
  ASSERT_OK(MPI_Psend_init(&value, 1, 1, MPI_INT, MPI_PROC_NULL, 0, kSelf, MPI_INFO_NULL, &partitioned));
  EXPECT_CLASS(MPI_Pready(0, partitioned), MPI_ERR_REQUEST);
  ASSERT_OK(MPI_Start(&partitioned));
  const struct {
    const char *name;
    int got, want;
  } cases[] = {
      {"start of a plain request", MPI_Start(&plain), MPI_ERR_REQUEST},
      {"second start", MPI_Start(&partitioned), MPI_ERR_REQUEST},
      {"start of null", MPI_Startall(1, &null), MPI_ERR_REQUEST},
      {"wait on a communicator", MPI_Waitall(1, &foreign, MPI_STATUSES_IGNORE), MPI_ERR_REQUEST},
      {"cancel of partitions", MPI_Cancel(&partitioned), MPI_ERR_REQUEST},
      {"free of active partitions", MPI_Request_free(&partitioned), MPI_ERR_REQUEST},
      {"partition past the end", MPI_Pready(1, partitioned), MPI_ERR_ARG},
      {"ready on a plain request", MPI_Pready(0, plain), MPI_ERR_REQUEST},
      {"completing a send by hand", MPI_Grequest_complete(plain), MPI_ERR_REQUEST},
      {"negative buffer", MPI_Buffer_attach(&value, -1), MPI_ERR_ARG},
  };
  for (const auto &c : cases) EXPECT_CLASS(c.got, c.want) << c.name;
  ASSERT_OK(MPI_Pready(0, partitioned));
  for (MPI_Request *request : {&plain, &partitioned}) ASSERT_OK(MPI_Wait(request, MPI_STATUS_IGNORE));
  ASSERT_OK(MPI_Request_free(&partitioned));
}

}  // namespace
