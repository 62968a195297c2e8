add_executable(network_ring ring.c)
target_link_libraries(network_ring PRIVATE mpi_abi)

halyard_script_test(network network_test.py UNSANITIZED "it mostly waits, and launch_cluster runs the same code")
set_tests_properties(network PROPERTIES SKIP_RETURN_CODE 77)

# scripts/install-guest puts a current UCX there.
if(EXISTS ${PROJECT_BINARY_DIR}/guest/ucx/lib)
  halyard_test(network.current_ucx TIMEOUT 300
               COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/network_test.py -k namespaces -k addresses
                       -k some_hosts -k bridge -k ipv6 -k never_answers
               ENV TEST_PREFIX=${PROJECT_BINARY_DIR} PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/support
                   LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/guest/ucx/lib)
  set_tests_properties(network.current_ucx PROPERTIES SKIP_RETURN_CODE 77)
endif()
