cmake_minimum_required(VERSION 3.22)
project(Halyard VERSION 0.1.0 DESCRIPTION "A GPU-aware MPI-5.0 runtime" LANGUAGES C)

option(HALYARD_TESTS "Build the tests" OFF)
option(HALYARD_WERROR "Treat warnings as errors" OFF)
option(HALYARD_FORTRAN "Build the Fortran bindings, if there is a Fortran compiler" ON)
set(HALYARD_GPU AUTO CACHE STRING "Build GPU support: AUTO, ON or OFF")
set(HALYARD_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

include(cmake/Compiler.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Fortran.cmake)

# Everything below the entry points. The library, the tools and the unit tests link it.
add_library(halyard_core STATIC)
target_include_directories(halyard_core PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR} ${PROJECT_BINARY_DIR}/include)
target_link_libraries(halyard_core PUBLIC PkgConfig::HWLOC Threads::Threads ${CMAKE_DL_LIBS} m)
target_include_directories(halyard_core SYSTEM PRIVATE ${UCX_INCLUDE_DIR} ${PMIX_INCLUDE_DIR})

function(halyard_core_sources)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${ARGN})
  if(NOT HALYARD_HAVE_GPU)
    list(FILTER sources EXCLUDE REGEX "/coll/nccl/[^/]*$")
  endif()
  target_sources(halyard_core PRIVATE ${sources})
endfunction()
halyard_core_sources(runtime/*.c transports/*.c topo/*.c coll/*.c rma/*.c io/*.c)

# The build tree is laid out like an installed prefix, so its mpicc and mpirun work in place.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_INSTALL_RPATH "$ORIGIN/../lib" ${HALYARD_DEPENDENCY_DIRS})
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON) # the padding that CMake would add makes the loader search the working directory

foreach(folder api gpu tools compat bench packaging)
  if(EXISTS ${PROJECT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()

if(HALYARD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
