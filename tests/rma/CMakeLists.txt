halyard_mpi_program(rma_test access_test.cc dynamic_test.cc memory_test.cc rdma_test.cc sync_test.cc window_test.cc)
set(special Threads.*:Refused.*:Heap.*:Crowd.*:Stopped.*)
halyard_mpi_test(rma_test RANKS 2 ON shm ucx FILTER -${special}:Rdma.* OWN_THREADS)
halyard_mpi_test(rma_test RANKS 4 ON shm nodes FILTER -${special}:Rdma.*)
halyard_mpi_test(rma_test RANKS 2 ON shm ucx LABEL threads FILTER Threads.* THREADS)
halyard_mpi_test(rma_test RANKS 2 ON shm LABEL refused FILTER Refused.*)
halyard_mpi_test(rma_test RANKS 3 ON shm nodes LABEL heap FILTER Heap.* UNSANITIZED "it measures and limits memory")
halyard_mpi_test(rma_test RANKS 11 ON ucx LABEL crowd FILTER Crowd.*)

# UCX emulates RDMA over TCP, which runs the same code of ours. tests/rdma runs it on real verbs.
set(rdma HALYARD_RDMA_WINDOWS=always)
halyard_mpi_test(rma_test RANKS 4 ON nodes LABEL rdma FILTER -${special} ENV ${rdma})
halyard_mpi_test(rma_test RANKS 3 ON nodes LABEL rdma_threads FILTER Threads.* THREADS ENV ${rdma})
halyard_mpi_test(rma_test RANKS 3 ON nodes LABEL atomics ENV ${rdma} TEST_ACCUMULATE_OPS=same_op_no_op
                 FILTER Access.Applies*:Access.Keeps*:Atomicity.Supports*:DynamicModel.*:BadInput.*)
if(HALYARD_TEST_CUDA_UCX)
  halyard_mpi_test(rma_test RANKS 2 ON ucx LABEL gpudirect FILTER Access.Takes*:Access.Moves*:Active.*:Dynamic.Reaches*
                   ENV ${rdma} ${HALYARD_TEST_CUDA_UCX} TEST_GPUDIRECT=1)
endif()
