halyard_mpi_program(datatype_test layout_test.cc removed_test.cc types_test.cc ops_test.cc)
# The layout functions keep no state, so the test's own copies work on the library's layouts.
target_link_libraries(datatype_test PRIVATE halyard_core)
halyard_mpi_test(datatype_test RANKS 1 ON shm)
