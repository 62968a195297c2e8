halyard_mpi_program(io_test access_test.cc file_test.cc)
halyard_mpi_test(io_test RANKS 1 3 ON shm)
halyard_mpi_test(io_test RANKS 2 ON ucx THREADS)
halyard_mpi_test(io_test RANKS 5 ON nodes)
