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
halyard_script_test(timing_test timing_test.py ENV TEST_STANDIN=$<AND:$<BOOL:${HALYARD_TEST_STANDIN}>,$<BOOL:${HALYARD_HAVE_GPU}>>
                    THREADED diagnosis_timed halyard-bench)

add_library(diagnosis_lossy MODULE lossy.c)
target_link_libraries(diagnosis_lossy PRIVATE mpi_abi)
set_target_properties(diagnosis_lossy PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
halyard_script_test(survey_test survey_test.py ENV TEST_STANDIN=$<AND:$<BOOL:${HALYARD_TEST_STANDIN}>,$<BOOL:${HALYARD_HAVE_GPU}>>)
