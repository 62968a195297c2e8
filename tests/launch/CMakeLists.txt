halyard_unit_test(launch_parsers parsers_test.cc)
target_link_libraries(launch_parsers PRIVATE mpirun_plan)

add_executable(launch_probe probe.c)
target_link_libraries(launch_probe PRIVATE mpi_abi)

# Tests run it with the system's PMIx, and with a current one.
find_library(PMIX_LIBRARY pmix HINTS ${PMIX_LIBRARY_DIRS} REQUIRED)
add_executable(pmix_server pmix_server.c)
target_include_directories(pmix_server SYSTEM PRIVATE ${PMIX_INCLUDE_DIR})
target_link_libraries(pmix_server PRIVATE ${PMIX_LIBRARY})

add_executable(launch_exits exits.c)
target_link_libraries(launch_exits PRIVATE mpi_abi)

foreach(name exits job_scripts endings streams hosts launchers cluster)
  halyard_script_test(launch_${name} ${name}_test.py)
  set_tests_properties(launch_${name} PROPERTIES SKIP_RETURN_CODE 77)
endforeach()
