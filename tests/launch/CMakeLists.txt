halyard_unit_test(launch_parsers parsers_test.cc)
target_link_libraries(launch_parsers PRIVATE mpirun_plan)

add_executable(launch_probe probe.c)
target_link_libraries(launch_probe PRIVATE mpi_abi)

foreach(name endings streams hosts launchers cluster)
  halyard_script_test(launch_${name} ${name}_test.py)
  set_tests_properties(launch_${name} PROPERTIES SKIP_RETURN_CODE 77)
endforeach()
