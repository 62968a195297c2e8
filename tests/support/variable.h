// A performance variable of MPI_T. A counter counts from the moment it is made.
#pragma once
#include <gtest/gtest.h>
#include <mpi.h>

class Variable {
 public:
  explicit Variable(const char *name, int class_id = MPI_T_PVAR_CLASS_COUNTER) {
    int level = 0, index = -1, count = 0;
    EXPECT_EQ(MPI_T_init_thread(MPI_THREAD_SINGLE, &level), MPI_SUCCESS);
    EXPECT_EQ(MPI_T_pvar_get_index(name, class_id, &index), MPI_SUCCESS) << name;
    EXPECT_EQ(MPI_T_pvar_session_create(&session), MPI_SUCCESS);
    EXPECT_EQ(MPI_T_pvar_handle_alloc(session, index, nullptr, &handle, &count), MPI_SUCCESS);
    EXPECT_EQ(MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES), MPI_SUCCESS);
  }
  ~Variable() {
    MPI_T_pvar_session_free(&session);
    MPI_T_finalize();
  }
  Variable(const Variable &) = delete;
  Variable &operator=(const Variable &) = delete;

  long value() const { return get(MPI_T_pvar_read); }
  // The count since the last time.
  long take() const { return get(MPI_T_pvar_readreset); }

  MPI_T_pvar_session session = MPI_T_PVAR_SESSION_NULL;
  MPI_T_pvar_handle handle = MPI_T_PVAR_HANDLE_NULL;

 private:
  long get(decltype(MPI_T_pvar_read) *read) const {
    unsigned long long found = 0;
    EXPECT_EQ(read(session, handle, &found), MPI_SUCCESS);
    return static_cast<long>(found);
  }
};
