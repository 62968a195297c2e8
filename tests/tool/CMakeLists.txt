halyard_mpi_program(tool_test tool_test.cc)
halyard_mpi_test(tool_test RANKS 2 ON shm)
