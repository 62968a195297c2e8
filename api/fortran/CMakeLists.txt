# The bindings are C, and serve every Fortran compiler. The modules hold interfaces and the handles' comparisons.
# So the library needs no compiler's run-time library, nor the folders that it would bring to the link.
set(CMAKE_Fortran_IMPLICIT_LINK_LIBRARIES "")
set(CMAKE_Fortran_IMPLICIT_LINK_DIRECTORIES "")
file(GLOB sources CONFIGURE_DEPENDS *.c)
set_source_files_properties(${fortran_outputs} PROPERTIES GENERATED ON)
add_library(mpifort_abi SHARED ${sources} ${fortran_bindings} ${fortran_modules})
add_dependencies(mpifort_abi halyard_bindings)
set_target_properties(mpifort_abi PROPERTIES SOVERSION 1 Fortran_MODULE_DIRECTORY ${include_dir}
                      INTERPROCEDURAL_OPTIMIZATION OFF LINKER_LANGUAGE C)
target_include_directories(mpifort_abi PRIVATE ${PROJECT_SOURCE_DIR} PUBLIC ${include_dir})
target_compile_options(mpifort_abi PRIVATE "$<$<COMPILE_LANGUAGE:C>:-fno-plt;-fno-semantic-interposition>")
halyard_spare_optimiser(mpifort_abi)
target_link_libraries(mpifort_abi PUBLIC mpi_abi PRIVATE ${CMAKE_DL_LIBS})

configure_file(halyard-fortran-modules ${PROJECT_BINARY_DIR}/bin/halyard-fortran-modules COPYONLY)

install(TARGETS mpifort_abi LIBRARY DESTINATION lib)
install(PROGRAMS halyard-fortran-modules DESTINATION bin)
install(FILES ${fortran_modules} ${promoted_header} DESTINATION share/halyard/fortran)
foreach(file mpif.h mpi.mod mpi_f08.mod halyard_mpi_base.mod halyard_mpi_calls.mod)
  install(FILES ${include_dir}/${file} DESTINATION include)
endforeach()
