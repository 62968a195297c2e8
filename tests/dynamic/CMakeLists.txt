add_executable(dynamic_partner partner.c)
target_link_libraries(dynamic_partner PRIVATE mpi_abi)

halyard_mpi_program(dynamic_spawn spawn_test.cc)
target_compile_definitions(dynamic_spawn PRIVATE PARTNER="$<TARGET_FILE:dynamic_partner>")
add_dependencies(dynamic_spawn dynamic_partner)
halyard_mpi_test(dynamic_spawn RANKS 2 ON shm)
halyard_mpi_test(dynamic_spawn RANKS 3 ON nodes THREADS)

halyard_script_test(dynamic_jobs jobs_test.py)
