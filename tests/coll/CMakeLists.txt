halyard_mpi_program(coll_test model_test.cc calls_test.cc comm_test.cc)

set(apart Huge.*:Many.*:Crowded.*:Threads.*)
halyard_mpi_test(coll_test RANKS 1 2 3 4 7 ON shm FILTER -${apart})
halyard_mpi_test(coll_test RANKS 3 ON ucx FILTER -${apart})
halyard_mpi_test(coll_test RANKS 5 ON nodes FILTER -${apart})
halyard_mpi_test(coll_test LABEL model RANKS 8 ON nodes FILTER Model.* ENV HALYARD_SIMULATED_NODE_SIZE=3)
halyard_mpi_test(coll_test LABEL many RANKS 2 ON shm FILTER Many.*:Huge.Broadcast*)
halyard_mpi_test(coll_test LABEL huge RANKS 4 ON shm FILTER Huge.Gather*)
halyard_mpi_test(coll_test LABEL crowded RANKS 8 ON shm FILTER Crowded.*)
halyard_mpi_test(coll_test LABEL threads RANKS 3 ON shm FILTER Threads.* THREADS)

# The naive model would otherwise take most of the time.
set_source_files_properties(model_test.cc PROPERTIES COMPILE_OPTIONS -O1)
