foreach(name stress situations)
  add_executable(robust_${name} ${name}.c array.c)
  target_link_libraries(robust_${name} PRIVATE mpi_abi Threads::Threads ${CMAKE_DL_LIBS})
endforeach()
target_sources(robust_stress PRIVATE rounds.c decoys.c footprint.c)

add_executable(robust_guest guest.c)
target_include_directories(robust_guest PRIVATE ${PROJECT_BINARY_DIR}/include)
target_link_libraries(robust_guest PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(robust_guest mpi_abi)

# They run before a sanitizer has started, so they are built without one.
foreach(name starve die)
  add_library(robust_${name} MODULE ${name}.c)
  set_target_properties(robust_${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
                                                  C_VISIBILITY_PRESET default)
  target_compile_options(robust_${name} PRIVATE -fno-sanitize=all)
  target_link_libraries(robust_${name} PRIVATE ${CMAKE_DL_LIBS})
endforeach()

foreach(name stress situations guest)
  target_include_directories(robust_${name} PRIVATE ${PROJECT_SOURCE_DIR})
endforeach()

# stress_test(SETUP RANKS OPTIONS...)
function(stress_test setup ranks)
  string(JOIN "" options ${ARGN})
  halyard_test(stress.${setup}.${ranks}${options} THREADED robust_stress
               COMMAND ${PROJECT_BINARY_DIR}/bin/mpirun -n ${ranks} $<TARGET_FILE:robust_stress> ${ARGN} ${ranks} 1
               ENV ${HALYARD_TEST_ENV_${setup}} HALYARD_GPU_FALLBACK=quiet)
endfunction()
stress_test(shm 2 -s16)
stress_test(shm 3 -t3 -s16)
stress_test(ucx 2 -t2)
stress_test(nodes 4 -t2 -s16)
# Up to 32 MiB, the longest switch of protocol.
foreach(setup shm ucx)
  halyard_test(stress.${setup}.switches COMMAND ${PROJECT_BINARY_DIR}/bin/mpirun -n 2 $<TARGET_FILE:robust_stress> -l6 -s23 1 0
               ENV ${HALYARD_TEST_ENV_${setup}} HALYARD_GPU_FALLBACK=quiet UNSANITIZED "its long messages would take minutes")
endforeach()

halyard_script_test(robust robust_test.py)
