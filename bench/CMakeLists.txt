file(GLOB_RECURSE sources CONFIGURE_DEPENDS program/*.c)
add_executable(halyard-bench ${sources})
target_link_libraries(halyard-bench PRIVATE mpi_abi Threads::Threads ${CMAKE_DL_LIBS})
install(TARGETS halyard-bench DESTINATION bin)

# Only bench/compare runs it; this target keeps it under the warnings and the linter.
add_executable(halyard_floor floor.c)
set_target_properties(halyard_floor PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
