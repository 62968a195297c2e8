add_executable(network_ring ring.c)
target_link_libraries(network_ring PRIVATE mpi_abi)

halyard_script_test(network network_test.py UNSANITIZED "it mostly waits, and launch_cluster runs the same code")
set_tests_properties(network PROPERTIES SKIP_RETURN_CODE 77)
