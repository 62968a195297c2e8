if(NOT CMAKE_Fortran_COMPILER)
  return()
endif()
set(CMAKE_Fortran_MODULE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_library(fortran_checks STATIC checks.f90 from_c.c)
target_link_libraries(fortran_checks PUBLIC mpifort_abi)

foreach(source f08_test.f90 module_test.f90 include_test.f)
  get_filename_component(name ${source} NAME_WE)
  add_executable(fortran_${name} ${source})
  target_link_libraries(fortran_${name} PRIVATE fortran_checks)
  halyard_mpi_test(fortran_${name} RANKS 3 ON shm)
endforeach()

add_executable(fortran_temporaries_test temporaries_test.f90)
target_link_libraries(fortran_temporaries_test PRIVATE fortran_checks)
target_compile_options(fortran_temporaries_test PRIVATE -O0) # an inlined procedure has no frame of its own
halyard_mpi_test(fortran_temporaries_test RANKS 1 ON shm)
halyard_mpi_test(fortran_temporaries_test RANKS 1 ON shm LABEL checked ENV HALYARD_CHECK=on)

add_executable(fortran_profiler_test profiler_test.f90 profiler.c)
target_link_libraries(fortran_profiler_test PRIVATE fortran_checks)
halyard_mpi_test(fortran_profiler_test RANKS 1 ON shm)

if(CMAKE_Fortran_COMPILER_ID STREQUAL "GNU")
  target_compile_options(fortran_include_test PRIVATE -std=legacy) # mpif.h has no interfaces
endif()

foreach(name descriptor omitted_span)
  add_executable(fortran_${name}_test descriptor_test.c)
  target_link_libraries(fortran_${name}_test PRIVATE mpifort_abi)
  halyard_mpi_test(fortran_${name}_test RANKS 1 ON shm)
endforeach()
target_compile_definitions(fortran_omitted_span_test PRIVATE OMITS_SPANS)

add_library(fortran_sections OBJECT sections_test.f90)
target_link_libraries(fortran_sections PUBLIC fortran_checks)
add_executable(fortran_sections_test on_host.c)
target_link_libraries(fortran_sections_test PRIVATE fortran_sections)
halyard_mpi_test(fortran_sections_test RANKS 3 ON shm)
# From 9 ranks on, short blocks travel in bundles.
halyard_mpi_test(fortran_sections_test RANKS 9 ON nodes)

if(HALYARD_TEST_STANDIN)
  add_executable(fortran_device_test device_test.f90 on_device.c)
  target_link_libraries(fortran_device_test PRIVATE fortran_checks test_cuda)
  halyard_mpi_test(fortran_device_test RANKS 2 ON shm)

  add_executable(fortran_device_sections_test on_device.c)
  target_link_libraries(fortran_device_sections_test PRIVATE fortran_sections test_cuda)
  halyard_mpi_test(fortran_device_sections_test RANKS 3 ON shm)
  halyard_mpi_test(fortran_device_sections_test RANKS 3 ON shm LABEL nccl ENV STANDIN_GPUS=3 HALYARD_NCCL=always)
endif()

halyard_script_test(fortran_compiler_test compiler_test.py)
halyard_script_test(fortran_flags_test flags_test.py)
