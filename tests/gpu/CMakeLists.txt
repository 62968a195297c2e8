if(NOT HALYARD_HAVE_GPU)
  return()
endif()

halyard_mpi_program(gpu_test transfer_test.cc matrix_test.cc stream_test.cc)
target_link_libraries(gpu_test PRIVATE test_cuda)
