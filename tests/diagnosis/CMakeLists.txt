add_executable(diagnosis_mistakes mistakes.c)
target_link_libraries(diagnosis_mistakes PRIVATE mpi_abi)
halyard_script_test(diagnosis diagnosis_test.py)

add_executable(diagnosis_tolerated tolerated.c)
target_link_libraries(diagnosis_tolerated PRIVATE mpi_abi)
halyard_script_test(tolerated_test tolerated_test.py)

add_executable(diagnosis_places places.c)
target_link_libraries(diagnosis_places PRIVATE mpi_abi)
target_compile_options(diagnosis_places PRIVATE -g)
halyard_script_test(places_test places_test.py)

add_executable(diagnosis_timed timed.c)
target_link_libraries(diagnosis_timed PRIVATE mpi_abi Threads::Threads)
target_compile_options(diagnosis_timed PRIVATE -g)
halyard_script_test(timing_test timing_test.py ENV TEST_STANDIN=$<BOOL:${HALYARD_TEST_STANDIN}>
                    THREADED diagnosis_timed halyard-bench)
