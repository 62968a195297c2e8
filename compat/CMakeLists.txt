set(families mpich openmpi)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/halyard)
set(CMAKE_INSTALL_RPATH "$ORIGIN/..")
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)
set(CMAKE_Fortran_IMPLICIT_LINK_LIBRARIES "")
set(CMAKE_Fortran_IMPLICIT_LINK_DIRECTORIES "")

file(GLOB rows CONFIGURE_DEPENDS ../api/table/*.rows families/*.rows)
file(GLOB inputs CONFIGURE_DEPENDS generator/*.py families/*.facts ../api/generator/*.py ../api/table/*.tsv
     ../api/hooks.h)
list(TRANSFORM rows REPLACE ".*/(.*)\\.rows$" "\\1.c" OUTPUT_VARIABLE generated_names)
set(outputs core.h libraries.h)
foreach(family ${families})
  list(TRANSFORM generated_names PREPEND ${family}/ OUTPUT_VARIABLE ${family}_sources)
  list(APPEND ${family}_sources ${family}/objects.c)
  list(APPEND outputs ${${family}_sources} ${family}/values.h ${family}/aliases.ld ${family}/types.f90)
endforeach()
add_custom_command(OUTPUT generated.stamp BYPRODUCTS ${outputs}
  COMMAND ${CMAKE_COMMAND} -E env PYTHONPATH=${PROJECT_SOURCE_DIR}/api/generator
          ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/generator/layers.py ${CMAKE_CURRENT_BINARY_DIR}
  COMMAND ${CMAKE_COMMAND} -E touch generated.stamp
  DEPENDS ${rows} ${inputs}
  COMMENT "Generating the layers for MPICH and Open MPI")
add_custom_target(halyard_layers_source DEPENDS generated.stamp)

# A layer shares the Fortran library's code for strings, array descriptors and predefined callbacks.
file(GLOB layer_sources CONFIGURE_DEPENDS layer/*.c ../api/fortran/*.c)
list(FILTER layer_sources EXCLUDE REGEX "api/fortran/(language|sentinel)\\.c$")
add_custom_target(halyard_layers)
add_dependencies(halyard_layers mpi_abi mpirun)
foreach(family ${families})
  set(layer halyard_${family})
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${family})
  list(TRANSFORM ${family}_sources PREPEND ${CMAKE_CURRENT_BINARY_DIR}/)
  add_library(${layer} SHARED ${layer_sources} ${${family}_sources})
  if(CMAKE_Fortran_COMPILER)
    target_sources(${layer} PRIVATE ${folder}/types.f90)
  endif()
  add_dependencies(${layer} halyard_layers_source halyard_bindings)
  add_dependencies(halyard_layers ${layer})
  set_target_properties(${layer} PROPERTIES LINKER_LANGUAGE C Fortran_MODULE_DIRECTORY ${folder}
                        LINK_DEPENDS "${folder}/aliases.ld;${CMAKE_CURRENT_SOURCE_DIR}/layer/exports.map")
  target_include_directories(${layer} PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR} ${PROJECT_BINARY_DIR}/include
                             ${folder})
  target_compile_options(${layer} PRIVATE
                         "$<$<COMPILE_LANGUAGE:C>:-O2;-fno-plt;-include;${CMAKE_CURRENT_BINARY_DIR}/core.h>")
  halyard_spare_optimiser(${layer})
  target_link_libraries(${layer} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  target_link_options(${layer} PRIVATE ${folder}/aliases.ld LINKER:-z,nodelete
                      LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/layer/exports.map)
  if(NOT HALYARD_SANITIZE)
    target_link_options(${layer} PRIVATE LINKER:--no-undefined)
  endif()
  install(TARGETS ${layer} LIBRARY DESTINATION lib/halyard)
endforeach()

# The loader takes it into every process of a job, so it needs no other library (loader/bare.h).
add_library(halyard_redirect MODULE loader/redirect.c loader/static_tls.c)
set_target_properties(halyard_redirect PROPERTIES PREFIX "" OUTPUT_NAME redirect INSTALL_RPATH "")
add_dependencies(halyard_redirect halyard_layers_source)
target_include_directories(halyard_redirect PRIVATE ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_BINARY_DIR})
target_compile_options(halyard_redirect PRIVATE -fno-sanitize=all -fno-builtin -fno-stack-protector)
target_link_options(halyard_redirect PRIVATE -fno-sanitize=all -nostdlib LINKER:--as-needed,--no-undefined)
target_link_libraries(halyard_redirect PRIVATE c)
install(TARGETS halyard_redirect LIBRARY DESTINATION lib/halyard)
add_dependencies(mpirun halyard_redirect)
