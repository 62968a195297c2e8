// A new CUDA stream, and a duplicate of MPI_COMM_WORLD that queues calls into it. Collective.
#pragma once
#include "tests/gpu/buffer.h"

struct StreamComm {
  StreamComm() {
    MPI_Info info = MPI_INFO_NULL;
    EXPECT_CUDA(cuStreamCreate(&cuda, CU_STREAM_NON_BLOCKING));
    MPI_Info_create(&info);
    MPI_Info_set(info, "type", "cudaStream_t");
    MPIX_Info_set_hex(info, "value", &cuda, sizeof(CUstream));
    EXPECT_EQ(MPIX_Stream_create(info, &stream), MPI_SUCCESS);
    MPI_Info_free(&info);
    EXPECT_EQ(MPIX_Stream_comm_create(MPI_COMM_WORLD, stream, &comm), MPI_SUCCESS);
  }
  StreamComm(const StreamComm &) = delete;
  StreamComm &operator=(const StreamComm &) = delete;
  ~StreamComm() {
    EXPECT_CUDA(cuStreamSynchronize(cuda));
    MPI_Comm_free(&comm);
    MPIX_Stream_free(&stream);
    EXPECT_CUDA(cuStreamDestroy(cuda));
  }

  CUstream cuda = nullptr;
  MPIX_Stream stream = MPIX_STREAM_NULL;
  MPI_Comm comm = MPI_COMM_NULL;
};

template <typename Body>
CUgraphExec capture(CUstream stream, Body body) {
  CUgraph graph = nullptr;
  CUgraphExec runnable = nullptr;
  EXPECT_CUDA(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  body();
  EXPECT_CUDA(cuStreamEndCapture(stream, &graph));
  EXPECT_CUDA(cuGraphInstantiate(&runnable, graph, 0));
  EXPECT_CUDA(cuGraphDestroy(graph));
  return runnable;
}
