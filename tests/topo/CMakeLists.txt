halyard_unit_test(reorder_test reorder_test.cc)

halyard_mpi_program(hardware_test hardware_test.cc)
if(HALYARD_HAVE_GPU)
  target_link_libraries(hardware_test PRIVATE test_cuda)
endif()
halyard_mpi_test(hardware_test RANKS 4 ON shm)
halyard_mpi_test(hardware_test RANKS 6 ON nodes)

add_executable(topo_probe probe.c)
target_link_libraries(topo_probe PRIVATE mpi_abi)
halyard_script_test(topology_test topology_test.py)
