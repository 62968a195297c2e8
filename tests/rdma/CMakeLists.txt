foreach(name situations placement)
  add_executable(rdma_${name} ${name}.c)
  target_link_libraries(rdma_${name} PRIVATE mpi_abi)
endforeach()
halyard_test(long_messages.ucx.2 ENV ${HALYARD_TEST_ENV_ucx}
             COMMAND ${PROJECT_BINARY_DIR}/bin/mpirun -n 2 $<TARGET_FILE:rdma_situations> long 5000000)
halyard_test(overlap.ucx.2 ENV ${HALYARD_TEST_ENV_ucx}
             COMMAND ${PROJECT_BINARY_DIR}/bin/mpirun -n 2 $<TARGET_FILE:rdma_situations> compute 5000000)

if(HALYARD_SANITIZE OR NOT CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  return()
endif()
add_executable(rdma_init init.c)
target_link_options(rdma_init PRIVATE -static)
foreach(name rdma numa)
  halyard_script_test(guest_${name} ${name}_test.py)
  set_tests_properties(guest_${name} PROPERTIES SKIP_RETURN_CODE 77 PROCESSORS 2 TIMEOUT 1200)
endforeach()
