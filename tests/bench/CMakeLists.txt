# It finds the PMPI_ calls in the program that it is loaded into, and is harmless in any other.
add_library(spoiler MODULE spoiler.c)
target_include_directories(spoiler PRIVATE ${PROJECT_BINARY_DIR}/include)
add_dependencies(spoiler halyard_bindings)
set_target_properties(spoiler PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_link_options(spoiler PRIVATE LINKER:-z,lazy)
halyard_script_test(bench_test bench_test.py)
