halyard_mpi_program(rma_test access_test.cc dynamic_test.cc sync_test.cc window_test.cc)
halyard_mpi_test(rma_test RANKS 2 ON shm ucx FILTER -Threads.*)
halyard_mpi_test(rma_test RANKS 4 ON shm nodes FILTER -Threads.*)
halyard_mpi_test(rma_test RANKS 2 ON shm ucx LABEL threads FILTER Threads.* THREADS)
