// A stream whose communicator may match its persistent requests once.
#pragma once
#include <memory>

#include "tests/gpu/stream_comm.h"

class Queued : public Gpu {
 protected:
  void SetUp() override {
    Gpu::SetUp();
    Buffer warm(From::device, 1);
    ASSERT_CUDA(slow_fill(nullptr, warm.data(), 1, 0, 0));
    ASSERT_CUDA(cuStreamSynchronize(nullptr));
    queued_ = std::make_unique<StreamComm>();
    cuda_ = queued_->cuda;
    comm_ = queued_->comm;
  }

  void TearDown() override { queued_.reset(); }

  static void match_once(MPI_Comm comm, bool consent = true) {
    MPI_Info info = MPI_INFO_NULL;
    MPI_Info_create(&info);
    MPI_Info_set(info, "halyard_match_once", consent ? "true" : "false");
    ASSERT_OK(MPI_Comm_set_info(comm, info));
    MPI_Info_free(&info);
  }

  MPI_Request *add_request() { return &requests_.emplace_back(MPI_REQUEST_NULL); }
  int request_count() const { return static_cast<int>(requests_.size()); }
  void start_all() { ASSERT_OK(MPIX_Startall_enqueue(request_count(), requests_.data())); }
  void wait_all() { ASSERT_OK(MPIX_Waitall_enqueue(request_count(), requests_.data(), MPI_STATUSES_IGNORE)); }
  void free_all() {
    for (MPI_Request &request : requests_) ASSERT_OK(MPI_Request_free(&request));
    requests_.clear();
  }

  void copy(const Buffer &to, const Buffer &from) {
    EXPECT_CUDA(
        cuMemcpyAsync(CUdeviceptr(to.data()), CUdeviceptr(from.data()), from.size() * sizeof(int), cuda_));
  }

  template <typename Body>
  void replay(int times, Body body) {
    CUgraphExec graph = capture(cuda_, body);
    for (int i = 0; i < times; i++) ASSERT_CUDA(cuGraphLaunch(graph, cuda_));
    ASSERT_CUDA(cuStreamSynchronize(cuda_));
    ASSERT_CUDA(cuGraphExecDestroy(graph));
  }

  int behind(int ranks) const { return (rank_ + ranks * (size_ - 1)) % size_; }

  std::unique_ptr<StreamComm> queued_;
  CUstream cuda_ = nullptr;
  MPI_Comm comm_ = MPI_COMM_NULL;
  std::vector<MPI_Request> requests_;
  int next_ = (rank_ + 1) % size_, previous_ = behind(1);
};
