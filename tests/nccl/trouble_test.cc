// Offload when NCCL is missing, fails, or is also used by the application.
#include <dlfcn.h>
#include <nccl.h>

#include "tests/gpu/eventually.h"
#include "tests/nccl/offload.h"

namespace {

// Before MPI_Init, the middle rank of that test's job turns offload off for itself.
__attribute__((constructor)) void set_one_rank_apart(int argc, char **argv) {
  const char *rank = getenv("OMPI_COMM_WORLD_RANK");
  if (argc > 1 && strstr(argv[1], "OneRankDoesNotVote") != nullptr && rank != nullptr &&
      strcmp(rank, "1") == 0)
    setenv("HALYARD_NCCL", "never", 1);
}

class Trouble : public Offload {
 protected:
  // On a new communicator too, and also for a persistent request.
  void expect_ordinary_path() {
    for (int i = 0; i < 2; i++) Sum().finish();
    Sum(Comm(duplicate())).finish();
    Array<int> data(Memory::device, {1});
    MPI_Request request;
    ASSERT_OK(MPI_Allreduce_init(MPI_IN_PLACE, data.data(), 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD,
                                 MPI_INFO_NULL, &request));
    ASSERT_OK(MPI_Start(&request));
    ASSERT_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    MPI_Request_free(&request);
    EXPECT_EQ(data.get(), Ints{size});
    EXPECT_EQ(offloads.take(), 0);
  }

  void expect_error_on_all_ranks(const char *cause) {
    Sum sum;
    std::string text = error_text(MPI_Wait(&sum.request, MPI_STATUS_IGNORE));
    EXPECT_NE(text.find(rank == 1 ? cause : "NCCL failed on another rank"), std::string::npos) << text;
    offloads.take();
    expect_all_aborted();
  }

  static void expect_all_aborted() {
    EXPECT_TRUE(eventually([] { return standin_count("communicators") == 0; }));
  }

  // Even ranks launch the application's kernel before the MPI call, and odd ranks after.
  void mix_with_own_nccl();
};

TEST_F(Trouble, OneRankDoesNotVote) {
  expect_ordinary_path();
  Comm others(split(rank == 1 ? MPI_UNDEFINED : 0, rank));
  if (rank != 1) Sum(others).finish();
  EXPECT_EQ(offloads.take(), rank != 1);
}

TEST_F(Trouble, TheLibraryIsMissing) { expect_ordinary_path(); }

TEST_F(Trouble, NoIdIsMade) {
  standin_fail("ncclGetUniqueId", 1, ncclSystemError);
  expect_ordinary_path();
}

TEST_F(Trouble, OneRankCannotJoin) {
  if (rank == 1) standin_fail("ncclCommInitRank", 1, ncclUnhandledCudaError);
  expect_ordinary_path();
  expect_all_aborted();
}

TEST_F(Trouble, RanksShareAGpu) {
  ASSERT_CUDA(use_device(0));
  expect_ordinary_path();
}

TEST_F(Trouble, OneLaunchFails) {
  if (rank == 1) standin_fail("ncclAllReduce", 1, ncclInternalError);
  expect_error_on_all_ranks("ncclAllReduce failed with internal error");
  expect_ordinary_path();
}

// The kernels stall, and only rank 1's NCCL notices.
TEST_F(Trouble, AKernelFails) {
  Sum().finish();
  if (rank == 1) standin_fail("ncclKernel", 1, ncclRemoteError);
  expect_error_on_all_ranks("remote error");
  expect_ordinary_path();
}

#define OWN_NCCL(name, ...) \
  ASSERT_EQ(reinterpret_cast<decltype(name) *>(dlsym(library, #name))(__VA_ARGS__), ncclSuccess)

void Trouble::mix_with_own_nccl() {
  void *library = dlopen("libnccl.so.2", RTLD_NOW);
  ASSERT_NE(library, nullptr);
  ncclUniqueId id;
  ncclComm_t own;
  CUstream stream;
  if (rank == 0) OWN_NCCL(ncclGetUniqueId, &id);
  ASSERT_OK(MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD));
  OWN_NCCL(ncclCommInitRank, &own, size, id, rank);
  ASSERT_CUDA(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  Array<int> theirs(Memory::device, {1}), ours(Memory::device, {2});
  // The first launch connects, which blocks, and our first use of the GPU loads kernels.
  OWN_NCCL(ncclAllReduce, theirs.data(), theirs.data(), 1, ncclInt, ncclMax, own, stream);
  ASSERT_CUDA(cuStreamSynchronize(stream));
  Sum().finish();

  if (rank % 2 == 0) OWN_NCCL(ncclAllReduce, theirs.data(), theirs.data(), 1, ncclInt, ncclSum, own, stream);
  ASSERT_OK(MPI_Bcast(ours.data(), 1, MPI_INT, 1, MPI_COMM_WORLD));
  if (rank % 2 == 1) OWN_NCCL(ncclAllReduce, theirs.data(), theirs.data(), 1, ncclInt, ncclSum, own, stream);
  ASSERT_CUDA(cuStreamSynchronize(stream));
  EXPECT_EQ(theirs.get(), Ints{size});
  EXPECT_EQ(ours.get(), Ints{2});
  OWN_NCCL(ncclCommDestroy, own);
  ASSERT_CUDA(cuStreamDestroy(stream));
}

TEST_F(Trouble, TheApplicationUsesNccl) {
  mix_with_own_nccl();
  EXPECT_GE(offloads.take(), 2);
}

TEST_F(Trouble, TheApplicationUsesNcclUnderAuto) {
  mix_with_own_nccl();
  EXPECT_EQ(offloads.take(), 0);
}

}  // namespace
