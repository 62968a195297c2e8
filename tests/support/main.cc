#include <cstdio>
#include <cstring>

#include "tests/support/mpi_test.h"

std::string error_text(int code) {
  if (code == MPI_SUCCESS) return "";  // without a call, which would take the process lock
  char text[MPI_MAX_ERROR_STRING] = "unknown error code";
  int length = 0;
  MPI_Error_string(code, text, &length);
  return text;
}

int error_class(int code) {
  int found = -1;
  MPI_Error_class(code, &found);
  return found;
}

int rank_in(MPI_Comm comm) {
  int rank = -1;
  MPI_Comm_rank(comm, &rank);
  return rank;
}

int size_of(MPI_Comm comm) {
  int size = -1;
  MPI_Comm_size(comm, &size);
  return size;
}

namespace {

// A rank whose test failed has left the others waiting for it, so it ends the job.
class Lockstep : public testing::EmptyTestEventListener {
  void OnTestPartResult(const testing::TestPartResult &part) override {
    if (!part.failed()) return;
    std::fprintf(stderr, "rank %d: %s:%d: %s\n", rank_, part.file_name() != nullptr ? part.file_name() : "",
                 part.line_number(), part.message());
  }

  void OnTestEnd(const testing::TestInfo &test) override {
    if (test.result()->Failed()) {
      std::fprintf(stderr, "rank %d: %s.%s FAILED\n", rank_, test.test_suite_name(), test.name());
      MPI_Abort(MPI_COMM_WORLD, 1);
    }
    MPI_Barrier(MPI_COMM_WORLD);
  }

  int rank_ = rank_in();
};

}  // namespace

int main(int argc, char **argv) {
  testing::InitGoogleTest(&argc, argv);
  bool threads = argc > 1 && std::strcmp(argv[1], "--threads") == 0;
  int provided = 0;
  MPI_Init_thread(&argc, &argv, threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);

  testing::TestEventListeners &listeners = testing::UnitTest::GetInstance()->listeners();
  if (rank_in() != 0) delete listeners.Release(listeners.default_result_printer());
  listeners.Append(new Lockstep);
  int status = RUN_ALL_TESTS();
  if (testing::UnitTest::GetInstance()->test_to_run_count() == 0) status = 1;
  return MPI_Finalize() == MPI_SUCCESS ? status : 1;
}
