set(include_dir ${PROJECT_BINARY_DIR}/include)
configure_file(include/mpi-ext.h ${include_dir}/mpi-ext.h COPYONLY)

file(GLOB generator CONFIGURE_DEPENDS generator/*.py fortran/*.in)
file(GLOB chapters CONFIGURE_DEPENDS table/*.rows)
list(TRANSFORM chapters REPLACE ".*/(.*)\\.rows$" "${CMAKE_CURRENT_BINARY_DIR}/entries/\\1.c" OUTPUT_VARIABLE entries)
list(TRANSFORM entries REPLACE "/entries/([^/]*)$" "/bindings/\\1" OUTPUT_VARIABLE fortran_bindings)
set(fortran_modules mpi_base.F90 mpi.F90 mpi_f08.F90)
list(TRANSFORM fortran_modules PREPEND ${PROJECT_BINARY_DIR}/share/halyard/fortran/)
set(promoted_header ${PROJECT_BINARY_DIR}/share/halyard/fortran/mpif.h)
set(fortran_outputs ${fortran_bindings} ${fortran_modules} ${promoted_header} ${include_dir}/mpif.h)
add_custom_command(OUTPUT generated.stamp BYPRODUCTS ${include_dir}/mpi.h ${entries} ${fortran_outputs}
  COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/generator/main.py ${PROJECT_BINARY_DIR}
          --version ${PROJECT_VERSION} --gpu $<BOOL:${HALYARD_HAVE_GPU}>
  COMMAND ${CMAKE_COMMAND} -E touch generated.stamp
  DEPENDS ${generator} ${chapters} include/mpi.h.in table/constants.tsv
  COMMENT "Generating the bindings")
add_custom_target(halyard_bindings DEPENDS generated.stamp)
add_dependencies(halyard_core halyard_bindings)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(mpi_abi SHARED ${sources} ${entries})
set_target_properties(mpi_abi PROPERTIES SOVERSION 1 LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_include_directories(mpi_abi PUBLIC ${include_dir})
target_link_libraries(mpi_abi PRIVATE halyard_core)
# Loaded libraries and exit handlers point into this one, so it stays after dlclose.
target_link_options(mpi_abi PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
                    LINKER:-z,nodelete)
if(NOT HALYARD_SANITIZE)
  # libgcc has the unwinder, which is then not one more library to load.
  target_link_options(mpi_abi PRIVATE LINKER:--no-undefined -static-libgcc)
endif()
add_custom_command(TARGET mpi_abi POST_BUILD
  COMMAND ${CMAKE_COMMAND} -E create_symlink $<TARGET_SONAME_FILE_NAME:mpi_abi> $<TARGET_FILE_DIR:mpi_abi>/libmpi.so)

install(TARGETS mpi_abi LIBRARY DESTINATION lib)
install(FILES $<TARGET_FILE_DIR:mpi_abi>/libmpi.so DESTINATION lib)
install(FILES ${include_dir}/mpi.h ${include_dir}/mpi-ext.h DESTINATION include)

if(CMAKE_Fortran_COMPILER)
  add_subdirectory(fortran)
endif()
