add_executable(valgrind_tour tour.c)
target_link_libraries(valgrind_tour PRIVATE mpi_abi Threads::Threads)

find_program(VALGRIND valgrind)
if(NOT VALGRIND)
  message(WARNING "Valgrind was not found, so its tests are left out")
  return()
endif()

# valgrind_test(SETUP RANKS LEVEL)
function(valgrind_test setup ranks level)
  halyard_test(valgrind.${level}.${setup}.${ranks} TIMEOUT 300 UNSANITIZED "Valgrind cannot run a sanitizer's programs"
               COMMAND ${PROJECT_BINARY_DIR}/bin/mpirun -n ${ranks} ${VALGRIND} -q --error-exitcode=9 --leak-check=full
                       --suppressions=${PROJECT_BINARY_DIR}/share/halyard/valgrind.supp $<TARGET_FILE:valgrind_tour> ${level}
               ENV ${HALYARD_TEST_ENV_${setup}})
endfunction()
valgrind_test(shm 2 single)
valgrind_test(nodes 3 multiple)
