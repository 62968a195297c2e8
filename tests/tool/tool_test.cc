// MPI_T: control variables, performance variables and events.
#include <cstdlib>
#include <set>
#include <string>

#include "tests/support/mpi_test.h"
#include "tests/support/variable.h"

namespace {

struct Control {
  explicit Control(const char *name) {
    int level = 0;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &level);
    MPI_T_cvar_get_index(name, &index);
    MPI_T_cvar_handle_alloc(index, nullptr, &handle, &count);
  }
  ~Control() { MPI_T_finalize(); }
  template <typename T>
  int write(T value) const {
    return MPI_T_cvar_write(handle, &value);
  }
  std::string text() const {
    std::vector<char> found(count, 'x');
    EXPECT_EQ(MPI_T_cvar_read(handle, found.data()), MPI_SUCCESS);
    return found.data();
  }

  int index = -1, count = 0;
  MPI_T_cvar_handle handle = MPI_T_CVAR_HANDLE_NULL;
};

// Runs before main, and so before MPI_Init.
const struct Early {
  Early() noexcept {
    setenv("HALYARD_CC", "a compiler", 1);
    Control transport("HALYARD_TRANSPORT"), limit("HALYARD_UNEXPECTED_LIMIT"), log("HALYARD_LOG");
    refused[0] = transport.write(2);
    refused[1] = limit.write(MPI_Count{-1});
    refused[2] = MPI_T_cvar_write(log.handle, "everything");
    accepted = transport.write(1) | limit.write(MPI_Count{1 << 20}) | MPI_T_cvar_write(log.handle, "PATHS");
    MPI_T_cvar_read(log.handle, log_read_back);
    accepted |= MPI_T_cvar_write(log.handle, "");
  }
  int refused[3] = {}, accepted = -1;
  char log_read_back[256] = "";
} early;

// A short message each way. The settings above send it through UCX.
void exchange(int bytes) {
  std::vector<char> data(bytes);
  ASSERT_OK(MPI_Sendrecv_replace(data.data(), bytes, MPI_BYTE, 1 - rank_in(), 0, 1 - rank_in(), 0,
                                 MPI_COMM_WORLD, MPI_STATUS_IGNORE));
}

TEST(Tool, RefusesCallsOutsideItsOwnInitialisation) {
  int count = 0;
  MPI_T_pvar_session session;
  { Control nested("HALYARD_LOG"), twice("HALYARD_LOG"); }
  EXPECT_EQ(MPI_T_cvar_get_num(&count), MPI_T_ERR_NOT_INITIALIZED);
  EXPECT_EQ(MPI_T_pvar_session_create(&session), MPI_T_ERR_NOT_INITIALIZED);
  EXPECT_EQ(MPI_T_category_get_index("halyard_paths", &count), MPI_T_ERR_NOT_INITIALIZED);
  EXPECT_EQ(MPI_T_finalize(), MPI_T_ERR_NOT_INITIALIZED);
}

TEST(Tool, TakesSettingsUntilMpiStarts) {
  for (int result : early.refused) EXPECT_EQ(result, MPI_T_ERR_INVALID);
  EXPECT_EQ(early.accepted, MPI_SUCCESS);
  EXPECT_STREQ(early.log_read_back, "paths");
  Control limit("HALYARD_UNEXPECTED_LIMIT");
  MPI_Count value = 0;
  EXPECT_EQ(limit.write(MPI_Count{5}), MPI_T_ERR_CVAR_SET_NEVER);
  ASSERT_OK(MPI_T_cvar_read(limit.handle, &value));
  EXPECT_EQ(value, 1 << 20);
  EXPECT_EQ(Control("HALYARD_CC").text(), "a compiler");
  EXPECT_EQ(Control("HALYARD_LOG").text(), "");
}

TEST(Tool, NamesChoicesAndCutsLongNames) {
  Control nccl("HALYARD_NCCL");
  char name[8];
  int length = 0, count = 0, value = -1;
  MPI_T_enum choices = MPI_T_ENUM_NULL;
  auto describe = [&](int index) {
    return MPI_T_cvar_get_info(index, name, &length, nullptr, nullptr, &choices, nullptr, nullptr, nullptr,
                               nullptr);
  };
  ASSERT_OK(describe(nccl.index));
  EXPECT_EQ(length, sizeof "HALYARD_NCCL");
  length = sizeof name;
  ASSERT_OK(describe(nccl.index));
  EXPECT_STREQ(name, "HALYARD");
  ASSERT_OK(MPI_T_enum_get_info(choices, &count, nullptr, nullptr));
  EXPECT_EQ(count, 3);
  ASSERT_OK(MPI_T_enum_get_item(choices, 1, &value, name, &length));
  EXPECT_STREQ(name, "always");
  EXPECT_EQ(value, 1);
  EXPECT_EQ(MPI_T_enum_get_item(choices, 3, &value, name, &length), MPI_T_ERR_INVALID_INDEX);
  EXPECT_EQ(MPI_T_enum_get_info(MPI_T_ENUM_NULL, &count, name, &length), MPI_T_ERR_INVALID_HANDLE);
  EXPECT_EQ(describe(-1), MPI_T_ERR_INVALID_INDEX);
  EXPECT_EQ(MPI_T_cvar_get_index("HALYARD_NCC", &value), MPI_T_ERR_INVALID_NAME);
}

TEST(Tool, PutsEverythingInOneCategory) {
  Control opened("HALYARD_LOG");
  const struct {
    int (*count)(int *);
    int (*members)(int, int, int *);
  } kinds[] = {{MPI_T_cvar_get_num, MPI_T_category_get_cvars},
               {MPI_T_pvar_get_num, MPI_T_category_get_pvars},
               {MPI_T_event_get_num, MPI_T_category_get_events}};
  int categories = 0, count = 0;
  ASSERT_OK(MPI_T_category_get_num(&categories));
  for (const auto &kind : kinds) {
    ASSERT_OK(kind.count(&count));
    std::multiset<int> found;
    for (int category = 0; category < categories; category++) {
      std::vector<int> members(count, -1);
      ASSERT_OK(kind.members(category, count, members.data()));
      found.insert(members.begin(), members.end());
    }
    for (int i = 0; i < count; i++) EXPECT_EQ(found.count(i), 1U);
  }
}

TEST(Tool, CountsOnlyWhileAHandleIsStarted) {
  Variable messages("halyard_ucx_eager_operations"),
      bytes("halyard_ucx_eager_bytes", MPI_T_PVAR_CLASS_AGGREGATE);
  exchange(100);
  EXPECT_EQ(messages.take(), 1);
  ASSERT_OK(MPI_T_pvar_stop(bytes.session, bytes.handle));
  exchange(20);
  ASSERT_OK(MPI_T_pvar_start(bytes.session, bytes.handle));
  exchange(3);
  EXPECT_EQ(messages.value(), 2);
  EXPECT_EQ(bytes.value(), 103);

  unsigned long long preset = 1000;
  ASSERT_OK(MPI_T_pvar_write(bytes.session, bytes.handle, &preset));
  ASSERT_OK(MPI_T_pvar_reset(messages.session, MPI_T_PVAR_ALL_HANDLES));
  exchange(7);
  EXPECT_EQ(messages.value(), 1);
  EXPECT_EQ(bytes.value(), 1007);
  EXPECT_EQ(MPI_T_pvar_read(messages.session, bytes.handle, &preset), MPI_T_ERR_INVALID_HANDLE);
  EXPECT_EQ(MPI_T_pvar_read(MPI_T_PVAR_SESSION_NULL, bytes.handle, &preset), MPI_T_ERR_INVALID_SESSION);
}

TEST(Tool, ShowsTheDepthOfTheQueues) {
  Variable posted("halyard_posted_receives", MPI_T_PVAR_CLASS_LEVEL),
      unexpected("halyard_unexpected_messages", MPI_T_PVAR_CLASS_LEVEL);
  EXPECT_EQ(MPI_T_pvar_stop(posted.session, posted.handle), MPI_T_ERR_PVAR_NO_STARTSTOP);
  EXPECT_EQ(MPI_T_pvar_reset(posted.session, posted.handle), MPI_T_ERR_PVAR_NO_WRITE);
  int other = 1 - rank_in();
  MPI_Request requests[3];
  for (MPI_Request &request : requests)
    ASSERT_OK(MPI_Irecv(nullptr, 0, MPI_BYTE, 0, 9, MPI_COMM_SELF, &request));
  EXPECT_EQ(posted.value(), 3);
  ASSERT_OK(MPI_Cancel(&requests[2]));
  for (int i = 0; i < 2; i++) ASSERT_OK(MPI_Send(nullptr, 0, MPI_BYTE, 0, 9, MPI_COMM_SELF));
  ASSERT_OK(MPI_Waitall(3, requests, MPI_STATUSES_IGNORE));
  EXPECT_EQ(posted.value(), 0);

  // Rank 1 sends nothing more until rank 0 has looked.
  for (int tag = 1; rank_in() == 1 && tag <= 2; tag++)
    ASSERT_OK(MPI_Send(nullptr, 0, MPI_BYTE, other, tag, MPI_COMM_WORLD));
  for (int tag = 2; rank_in() == 0 && tag >= 1; tag--) {
    ASSERT_OK(MPI_Probe(other, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    EXPECT_GE(unexpected.value(), tag);
    long before = unexpected.value();
    ASSERT_OK(MPI_Recv(nullptr, 0, MPI_BYTE, other, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    EXPECT_EQ(unexpected.value(), before - 1);
  }
  if (rank_in() == 0) ASSERT_OK(MPI_Send(nullptr, 0, MPI_BYTE, other, 3, MPI_COMM_WORLD));
  if (rank_in() == 1) ASSERT_OK(MPI_Recv(nullptr, 0, MPI_BYTE, other, 3, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
}

struct Heard {
  int events = 0, world_rank = -1;
  MPI_Count bytes = 0, ticks = 0, dropped = 0;
  bool freed = false;
};

void hear(MPI_T_event_instance event, MPI_T_event_registration, MPI_T_cb_safety, void *user_data) {
  Heard &heard = *static_cast<Heard *>(user_data);
  heard.events++;
  ASSERT_OK(MPI_T_event_read(event, 1, &heard.world_rank));
  ASSERT_OK(MPI_T_event_get_timestamp(event, &heard.ticks));
  MPI_Count all[2];
  ASSERT_OK(MPI_T_event_copy(event, all));
  heard.bytes = all[0];
}

TEST(Tool, RaisesAnEventForEachChoiceOfPath) {
  Control opened("HALYARD_LOG");
  int index = -1, elements = 4;
  MPI_Datatype types[4];
  MPI_Aint displacements[4];
  ASSERT_OK(MPI_T_event_get_index("halyard_ucx_eager", &index));
  ASSERT_OK(MPI_T_event_get_info(index, nullptr, nullptr, nullptr, types, displacements, &elements, nullptr,
                                 nullptr, nullptr, nullptr, nullptr));
  EXPECT_EQ(elements, 3);
  EXPECT_TRUE(types[0] == MPI_COUNT && types[1] == MPI_INT && displacements[1] == 8);

  for (MPI_T_cb_safety safety :
       {MPI_T_CB_REQUIRE_NONE, MPI_T_CB_REQUIRE_MPI_RESTRICTED, MPI_T_CB_REQUIRE_ASYNC_SIGNAL_SAFE}) {
    Heard heard;
    MPI_T_event_registration registration;
    MPI_Count before = 0, after = 0;
    ASSERT_OK(MPI_T_event_handle_alloc(index, nullptr, MPI_INFO_NULL, &registration));
    ASSERT_OK(MPI_T_event_register_callback(registration, safety, MPI_INFO_NULL, &heard, hear));
    ASSERT_OK(MPI_T_event_set_dropped_handler(
        registration, [](MPI_Count count, MPI_T_event_registration, int, MPI_T_cb_safety, void *data) {
          static_cast<Heard *>(data)->dropped += count;
        }));
    ASSERT_OK(MPI_T_source_get_timestamp(0, &before));
    exchange(42);
    ASSERT_OK(MPI_T_source_get_timestamp(0, &after));
    ASSERT_OK(MPI_T_event_handle_free(registration, &heard,
                                      [](MPI_T_event_registration, MPI_T_cb_safety, void *data) {
                                        static_cast<Heard *>(data)->freed = true;
                                      }));
    exchange(1);

    bool safe = safety != MPI_T_CB_REQUIRE_NONE;
    EXPECT_TRUE(heard.freed);
    EXPECT_EQ(heard.events, safe);
    EXPECT_EQ(heard.dropped, !safe);
    if (!safe) continue;
    EXPECT_EQ(heard.bytes, 42);
    EXPECT_EQ(heard.world_rank, 1 - rank_in());
    EXPECT_TRUE(before <= heard.ticks && heard.ticks <= after);
  }
}

}  // namespace
