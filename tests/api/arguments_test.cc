// The generated checks: a row for each kind of parameter, and the object that each error is raised on.
#include <functional>
#include <string>

#include "tests/support/mpi_test.h"

namespace {

struct Refusal {
  const char *call;
  std::function<int()> run;
  int error_class;
  const char *cause;
};
#define REFUSAL(call, error_class, cause)           \
  Refusal {                                         \
#call, [&] { return call; }, error_class, cause \
  }

void expect_refusals(const std::vector<Refusal> &refusals) {
  for (const Refusal &refusal : refusals) {
    int err = refusal.run();
    EXPECT_EQ(error_class(err), refusal.error_class) << refusal.call;
    EXPECT_NE(error_text(err).find(refusal.cause), std::string::npos)
        << refusal.call << ": " << error_text(err);
  }
}

const MPI_Comm self = MPI_COMM_SELF;

TEST(Arguments, OfMessagesAreNamedWithTheirValues) {
  int x = 0;
  MPI_Datatype fresh = MPI_DATATYPE_NULL;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Status status;
  ASSERT_OK(MPI_Type_contiguous(2, MPI_INT, &fresh));
  expect_refusals({
      REFUSAL(MPI_Send(&x, -3, MPI_INT, 0, 0, self), MPI_ERR_COUNT, "count is -3"),
      REFUSAL(MPI_Send_c(&x, INT64_MAX, MPI_INT, 0, 0, self), MPI_ERR_COUNT, "over 2^63 bytes"),
      REFUSAL(MPI_Send(nullptr, 2, MPI_INT, 0, 0, self), MPI_ERR_BUFFER, "buf is NULL"),
      REFUSAL(MPI_Send(MPI_IN_PLACE, 1, MPI_INT, 0, 0, self), MPI_ERR_BUFFER, "buf is MPI_IN_PLACE"),
      REFUSAL(MPI_Send(&x, 1, MPI_DATATYPE_NULL, 0, 0, self), MPI_ERR_TYPE, "datatype is MPI_DATATYPE_NULL"),
      REFUSAL(MPI_Send(&x, 1, fresh, 0, 0, self), MPI_ERR_TYPE, "datatype has not been committed"),
      REFUSAL(MPI_Send(&x, 1, MPI_INT, 1, 0, self), MPI_ERR_RANK, "dest is 1, but the ranks are 0 to 0"),
      REFUSAL(MPI_Send(&x, 1, MPI_INT, MPI_ANY_SOURCE, 0, self), MPI_ERR_RANK, "dest is -1"),
      REFUSAL(MPI_Send(&x, 1, MPI_INT, 0, MPI_ANY_TAG, self), MPI_ERR_TAG, "tag is -2"),
      REFUSAL(MPI_Recv(&x, 1, MPI_INT, -9, 0, self, &status), MPI_ERR_RANK, "source is -9"),
      REFUSAL(MPI_Recv(&x, 1, MPI_INT, 0, -9, self, &status), MPI_ERR_TAG, "tag is -9"),
      REFUSAL(MPI_Sendrecv(&x, 1, MPI_INT, 0, 0, &x, -1, MPI_INT, 0, 0, self, &status), MPI_ERR_COUNT,
              "recvcount is -1"),
      REFUSAL(MPI_Isend(&x, 1, MPI_INT, 0, 0, self, nullptr), MPI_ERR_ARG, "request is NULL"),
      REFUSAL(MPI_Wait(nullptr, &status), MPI_ERR_ARG, "request is NULL"),
      REFUSAL(MPI_Start(&request), MPI_ERR_REQUEST, "request is MPI_REQUEST_NULL"),
      REFUSAL(MPI_Waitall(-1, &request, &status), MPI_ERR_COUNT, "count is -1"),
      REFUSAL(MPI_Waitall(2, nullptr, &status), MPI_ERR_ARG, "array_of_requests is NULL"),
      REFUSAL(MPI_Get_count(MPI_STATUS_IGNORE, MPI_INT, &x), MPI_ERR_ARG, "status is NULL"),
      REFUSAL(MPI_Type_size(MPI_INT, nullptr), MPI_ERR_ARG, "size is NULL"),
  });
  ASSERT_OK(MPI_Type_free(&fresh));
}

TEST(Arguments, ThatAreNoLiveHandlesSayWhatTheyAre) {
  int x = 0;
  MPI_Comm freed = MPI_COMM_NULL, world = MPI_COMM_WORLD, other = MPI_COMM_NULL;
  ASSERT_OK(MPI_Comm_dup(self, &other));
  freed = other;
  ASSERT_OK(MPI_Comm_free(&other));
  MPI_Info environment = MPI_INFO_ENV;
  expect_refusals({
      REFUSAL(MPI_Comm_rank(MPI_COMM_NULL, &x), MPI_ERR_COMM, "comm is MPI_COMM_NULL"),
      REFUSAL(MPI_Comm_rank(nullptr, &x), MPI_ERR_COMM, "comm is 0, which is not a communicator"),
      REFUSAL(MPI_Comm_rank(freed, &x), MPI_ERR_COMM, "has been freed"),
      REFUSAL(MPI_Comm_rank(MPI_Comm_f2c(1 << 30), &x), MPI_ERR_COMM, "not a communicator"),
      REFUSAL(MPI_Comm_rank(reinterpret_cast<MPI_Comm>(MPI_INT), &x), MPI_ERR_COMM,
              "is a datatype, not a communicator"),
      REFUSAL(MPI_Comm_remote_size(self, &x), MPI_ERR_COMM, "not an inter-communicator"),
      REFUSAL(MPI_Comm_free(&world), MPI_ERR_COMM, "MPI_COMM_WORLD, which cannot be freed"),
      REFUSAL(MPI_Group_size(MPI_GROUP_NULL, &x), MPI_ERR_GROUP, "group is MPI_GROUP_NULL"),
      REFUSAL(MPI_Info_get_nkeys(MPI_INFO_NULL, &x), MPI_ERR_INFO, "info is MPI_INFO_NULL"),
      REFUSAL(MPI_Info_free(&environment), MPI_ERR_INFO, "cannot be freed"),
      REFUSAL(MPI_Op_commutative(MPI_OP_NULL, &x), MPI_ERR_OP, "op is MPI_OP_NULL"),
      REFUSAL(MPI_Win_sync(MPI_WIN_NULL), MPI_ERR_WIN, "win is MPI_WIN_NULL"),
      REFUSAL(MPI_File_sync(MPI_FILE_NULL), MPI_ERR_FILE, "fh is MPI_FILE_NULL"),
      REFUSAL(MPI_Session_get_num_psets(MPI_SESSION_NULL, MPI_INFO_NULL, &x), MPI_ERR_SESSION,
              "MPI_SESSION_NULL"),
      REFUSAL(MPI_Comm_set_errhandler(self, MPI_ERRHANDLER_NULL), MPI_ERR_ERRHANDLER, "MPI_ERRHANDLER_NULL"),
  });
  EXPECT_EQ(world, MPI_COMM_WORLD);
}

TEST(Arguments, OfLocalObjectsAreChecked) {
  MPI_Group group = MPI_GROUP_NULL, made = MPI_GROUP_NULL;
  MPI_Info info = MPI_INFO_NULL;
  int x = 0, type_key = 0, twice[] = {0, 0}, far[] = {99};
  int still[][3] = {{0, 0, 0}}, backwards[][3] = {{1, 0, 1}}, endless[][3] = {{0, INT32_MAX, 1}};
  char text[MPI_MAX_ERROR_STRING];
  void *value = nullptr;
  std::string long_key(MPI_MAX_INFO_KEY, 'k'), long_value(MPI_MAX_INFO_VAL + 1, 'v');
  ASSERT_OK(MPI_Comm_group(self, &group));
  ASSERT_OK(MPI_Info_create(&info));
  ASSERT_OK(MPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, MPI_TYPE_NULL_DELETE_FN, &type_key, nullptr));
  expect_refusals({
      REFUSAL(MPI_Group_incl(group, -1, twice, &made), MPI_ERR_ARG, "n is -1"),
      REFUSAL(MPI_Group_incl(group, 2, twice, &made), MPI_ERR_RANK, "ranks[1] names rank 0 again"),
      REFUSAL(MPI_Group_excl(group, 1, far, &made), MPI_ERR_RANK, "ranks[0] names rank 99"),
      REFUSAL(MPI_Group_range_incl(group, 1, still, &made), MPI_ERR_ARG, "stride 0"),
      REFUSAL(MPI_Group_range_incl(group, 1, backwards, &made), MPI_ERR_ARG, "does not lead from 1 to 0"),
      REFUSAL(MPI_Group_range_excl(group, 1, endless, &made), MPI_ERR_RANK, "names rank 1,"),
      REFUSAL(MPI_Group_translate_ranks(group, 1, far, group, &x), MPI_ERR_RANK, "ranks1[0]"),
      REFUSAL(MPI_Info_set(info, "", "v"), MPI_ERR_INFO_KEY, "empty"),
      REFUSAL(MPI_Info_set(info, nullptr, "v"), MPI_ERR_ARG, "key is NULL"),
      REFUSAL(MPI_Info_set(info, long_key.c_str(), "v"), MPI_ERR_INFO_KEY, "over 255"),
      REFUSAL(MPI_Info_set(info, "k", long_value.c_str()), MPI_ERR_INFO_VALUE, "over 1024"),
      REFUSAL(MPI_Info_delete(info, "absent"), MPI_ERR_INFO_NOKEY, "\"absent\""),
      REFUSAL(MPI_Info_get_nthkey(info, 0, text), MPI_ERR_ARG, "there are 0 keys"),
      REFUSAL(MPI_Comm_set_attr(self, MPI_TAG_UB, &x), MPI_ERR_KEYVAL, "predefined"),
      REFUSAL(MPI_Comm_get_attr(self, MPI_KEYVAL_INVALID, &value, &x), MPI_ERR_KEYVAL, "keyval is 0"),
      REFUSAL(MPI_Comm_set_attr(self, type_key, &x), MPI_ERR_KEYVAL, "made for a datatype"),
      REFUSAL(MPI_Error_string(-5, text, &x), MPI_ERR_ARG, "-5 is not an error code"),
      REFUSAL(MPI_Add_error_string(MPI_ERR_TAG, "mine"), MPI_ERR_ARG, "that the application added"),
      REFUSAL(MPI_Init(nullptr, nullptr), MPI_ERR_OTHER, "already been initialised"),
      REFUSAL(MPIX_GPU_query_support(17, &x), MPI_ERR_ARG, "gpu_type is 17"),
  });
  ASSERT_OK(MPI_Type_free_keyval(&type_key));
  ASSERT_OK(MPI_Info_free(&info));
  ASSERT_OK(MPI_Group_free(&group));
}

TEST(Arguments, ThatOverflowAnIntComeBackUndefined) {
  MPI_Datatype huge = MPI_DATATYPE_NULL;
  int size = 0;
  MPI_Count large_size = 0;
  ASSERT_OK(MPI_Type_contiguous(1 << 30, MPI_DOUBLE, &huge));
  ASSERT_OK(MPI_Type_size(huge, &size));
  ASSERT_OK(MPI_Type_size_c(huge, &large_size));
  EXPECT_EQ(size, MPI_UNDEFINED);
  EXPECT_EQ(large_size, MPI_Count{1} << 33);
  ASSERT_OK(MPI_Type_free(&huge));
}

using Raised = std::vector<std::pair<void *, int>>;
Raised raised;

template <typename Handle>
void record(Handle *handle, int *code, ...) {
  raised.emplace_back(*handle, *code);
}

TEST(Errors, AreRaisedOnceOnTheirObject) {
  MPI_Errhandler for_comm, for_win, for_file, for_session;
  ASSERT_OK(MPI_Comm_create_errhandler(record<MPI_Comm>, &for_comm));
  ASSERT_OK(MPI_Win_create_errhandler(record<MPI_Win>, &for_win));
  ASSERT_OK(MPI_File_create_errhandler(record<MPI_File>, &for_file));
  ASSERT_OK(MPI_Session_create_errhandler(record<MPI_Session>, &for_session));
  EXPECT_CLASS(MPI_Comm_set_errhandler(self, for_win), MPI_ERR_ERRHANDLER);

  MPI_Comm comm, made;
  MPI_Win win;
  MPI_File file;
  MPI_Session session;
  MPI_Group group;
  MPI_Request request;
  int data[2] = {0, 0};
  ASSERT_OK(MPI_Comm_set_errhandler(self, for_comm));
  ASSERT_OK(MPI_Comm_dup(self, &comm));
  ASSERT_OK(MPI_Win_create_dynamic(MPI_INFO_NULL, self, &win));
  ASSERT_OK(MPI_Win_set_errhandler(win, for_win));
  ASSERT_OK(MPI_File_set_errhandler(MPI_FILE_NULL, for_file));
  ASSERT_OK(MPI_Session_init(MPI_INFO_NULL, for_session, &session));
  ASSERT_OK(MPI_Group_from_session_pset(session, "mpi://SELF", &group));
  // The objects keep their handlers alive.
  for (MPI_Errhandler *errhandler : {&for_win, &for_file, &for_session})
    ASSERT_OK(MPI_Errhandler_free(errhandler));

  const struct {
    std::function<int()> run;
    void *object;
    int error_class;
  } cases[] = {
      {[&] { return MPI_Comm_rank(comm, nullptr); }, comm, MPI_ERR_ARG},
      {[&] { return MPI_Comm_rank(MPI_COMM_NULL, data); }, self, MPI_ERR_COMM},
      {[&] { return MPI_Type_size(MPI_DATATYPE_NULL, data); }, self, MPI_ERR_TYPE},
      {[&] { return MPI_Win_get_group(win, nullptr); }, win, MPI_ERR_ARG},
      {[&] { return MPI_Win_create_dynamic(MPI_INFO_NULL, comm, nullptr); }, comm, MPI_ERR_ARG},
      {[&] { return MPI_File_open(comm, nullptr, 0, MPI_INFO_NULL, &file); }, MPI_FILE_NULL, MPI_ERR_ARG},
      {[&] { return MPI_Group_size(group, nullptr); }, session, MPI_ERR_ARG},
      {[&] { return MPI_Comm_create_from_group(group, nullptr, MPI_INFO_NULL, for_comm, &made); },
       MPI_COMM_NULL, MPI_ERR_ARG},
      {[&] {
         MPI_Irecv(data, 1, MPI_INT, 0, 0, comm, &request);
         MPI_Send(data, 2, MPI_INT, 0, 0, comm);
         return MPI_Wait(&request, MPI_STATUS_IGNORE);
       },
       comm, MPI_ERR_TRUNCATE},
  };
  for (const auto &c : cases) {
    raised.clear();
    EXPECT_CLASS(c.run(), c.error_class) << &c - cases;
    EXPECT_EQ(raised, (Raised{{c.object, c.error_class}})) << &c - cases;
  }
  raised.clear();
  ASSERT_OK(MPI_Comm_call_errhandler(comm, MPI_ERR_OTHER));
  EXPECT_EQ(raised, (Raised{{comm, MPI_ERR_OTHER}}));

  ASSERT_OK(MPI_Comm_set_errhandler(self, MPI_ERRORS_RETURN));
  ASSERT_OK(MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_RETURN));
  ASSERT_OK(MPI_Errhandler_free(&for_comm));
  ASSERT_OK(MPI_Group_free(&group));
  ASSERT_OK(MPI_Session_finalize(&session));
  ASSERT_OK(MPI_Win_free(&win));
  ASSERT_OK(MPI_Comm_free(&comm));
}

}  // namespace
