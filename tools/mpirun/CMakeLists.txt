# The parsers are a library of their own, for the tests.
file(GLOB plan_sources CONFIGURE_DEPENDS options/*.c plan/*.c)
add_library(mpirun_plan STATIC ${plan_sources})
target_link_libraries(mpirun_plan PUBLIC halyard_core)

file(GLOB sources CONFIGURE_DEPENDS *.c agent/*.c front/*.c)
add_executable(mpirun ${sources})
target_link_libraries(mpirun PRIVATE mpirun_plan)
target_include_directories(mpirun SYSTEM PRIVATE ${PMIX_INCLUDE_DIR})
# Debuggers need its types in any build, and its symbols also in a stripped one.
set_source_files_properties(front/debugger.c PROPERTIES COMPILE_OPTIONS "-g;-fno-lto")
target_link_options(mpirun PRIVATE LINKER:--export-dynamic-symbol=MPIR_*)
add_custom_command(TARGET mpirun POST_BUILD
                   COMMAND ${CMAKE_COMMAND} -E create_symlink mpirun ${PROJECT_BINARY_DIR}/bin/mpiexec)
install(TARGETS mpirun RUNTIME DESTINATION bin)
install(FILES ${PROJECT_BINARY_DIR}/bin/mpiexec DESTINATION bin)
