file(GLOB_RECURSE sources CONFIGURE_DEPENDS program/*.c)
add_executable(halyard-bench ${sources})
target_link_libraries(halyard-bench PRIVATE mpi_abi Threads::Threads ${CMAKE_DL_LIBS})
install(TARGETS halyard-bench DESTINATION bin)

# bench/compare builds its own copy; this one is for the tests, the warnings and the linter.
add_executable(halyard_floor floor/main.c floor/patterns.c floor/team.c floor/ucx.c floor/ways.c
  program/app/work.c)
target_include_directories(halyard_floor SYSTEM PRIVATE ${UCX_INCLUDE_DIR})
target_link_libraries(halyard_floor PRIVATE ${UCX_LIBRARY})
set_target_properties(halyard_floor PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(halyard-threads threads.c)
target_link_libraries(halyard-threads PRIVATE mpi_abi Threads::Threads)

# Its record.c takes the place of coll/steps.c, which the linker then leaves in the archive.
add_executable(halyard-model model/main.c model/play.c model/published.c model/record.c)
target_link_libraries(halyard-model PRIVATE halyard_core)
set_target_properties(halyard-model PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# bench/time-in-mpi builds its own copy; this one is for the warnings and the linter.
add_library(halyard_timer OBJECT timer/timer.c)
