// Runs one collective call in its blocking, nonblocking or persistent form.
#pragma once
#include <functional>
#include <memory>
#include <random>

#include "tests/support/mpi_test.h"

enum class Form { blocking, nonblocking, persistent };
constexpr Form kForms[] = {Form::blocking, Form::nonblocking, Form::persistent};

// The call has ended, or `request` stands for it.
#define POST(form, request, name, iname, ...)                          \
  ((form) == Form::blocking      ? MPI_##name(__VA_ARGS__)             \
   : (form) == Form::nonblocking ? MPI_##iname(__VA_ARGS__, (request)) \
                                 : MPI_##name##_init(__VA_ARGS__, MPI_INFO_NULL, (request)))

// A persistent request runs twice, on different data. `fill` and `check` get the round's number.
inline void run_rounds(Form form, const std::function<int(MPI_Request *)> &post,
                       const std::function<void(int)> &fill, const std::function<void(int)> &check) {
  MPI_Request request = MPI_REQUEST_NULL;
  if (form == Form::persistent) {
    ASSERT_OK(post(&request));
  }
  for (int round = 0; round < (form == Form::persistent ? 2 : 1); round++) {
    fill(round);
    ASSERT_OK(form == Form::persistent ? MPI_Start(&request) : post(&request));
    ASSERT_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    check(round);
  }
  if (form == Form::persistent) {
    ASSERT_OK(MPI_Request_free(&request));
  }
}

// Frees a communicator at the end of a scope.
struct Comm {
  Comm() = default;
  Comm(const Comm &) = delete;
  Comm &operator=(const Comm &) = delete;
  ~Comm() {
    if (handle != MPI_COMM_NULL) MPI_Comm_free(&handle);
  }
  operator MPI_Comm() const { return handle; }
  MPI_Comm handle = MPI_COMM_NULL;
};

// The first `split` ranks of the world face the others.
inline void make_intercomm(int split, Comm *out) {
  Comm side;
  bool low = rank_in() < split;
  ASSERT_OK(MPI_Comm_split(MPI_COMM_WORLD, low, 0, &side.handle));
  ASSERT_OK(MPI_Intercomm_create(side, 0, MPI_COMM_WORLD, low ? split : 0, 5, &out->handle));
}

struct Random {
  explicit Random(unsigned seed) : engine(seed) {}
  int below(size_t limit) { return static_cast<int>(engine() % limit); }
  std::minstd_rand engine;
};
