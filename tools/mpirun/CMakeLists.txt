# The parsers are a library of their own, for the tests.
file(GLOB plan_sources CONFIGURE_DEPENDS options/*.c plan/*.c)
add_library(mpirun_plan STATIC ${plan_sources})
target_link_libraries(mpirun_plan PUBLIC halyard_core)

file(GLOB sources CONFIGURE_DEPENDS *.c agent/*.c front/*.c)
add_executable(mpirun ${sources})
target_link_libraries(mpirun PRIVATE mpirun_plan)
add_custom_command(TARGET mpirun POST_BUILD
                   COMMAND ${CMAKE_COMMAND} -E create_symlink mpirun ${PROJECT_BINARY_DIR}/bin/mpiexec)
install(TARGETS mpirun RUNTIME DESTINATION bin)
install(FILES ${PROJECT_BINARY_DIR}/bin/mpiexec DESTINATION bin)
