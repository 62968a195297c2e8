enable_language(CXX)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON) # puts the level on the command line, where clang-tidy reads it
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)
set(CMAKE_BUILD_WITH_INSTALL_RPATH OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
find_package(GTest REQUIRED)
# GoogleTest's assertions end in an else, and are safe under an if.
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Wno-dangling-else>)

# Tests reach loopback only.
set(HALYARD_TEST_ENV UCX_NET_DEVICES=lo UCX_TLS=tcp,self)
set(HALYARD_TEST_ENV_shm "")
set(HALYARD_TEST_ENV_ucx HALYARD_TRANSPORT=ucx)
set(HALYARD_TEST_ENV_nodes HALYARD_SIMULATED_NODE_SIZE=2)

# Tests ask for more memory than there is, and preload libraries. GCC 12's leak checker crashes on UCX's
# thread-local storage if it tracks it, and the thread sanitizer on UCX's hooks in mmap.
set(suppressions suppressions=${CMAKE_CURRENT_SOURCE_DIR}/support/sanitizers)
if(HALYARD_SANITIZE MATCHES address)
  list(APPEND HALYARD_TEST_ENV ASAN_OPTIONS=allocator_may_return_null=1:verify_asan_link_order=0:intercept_tls_get_addr=0
       LSAN_OPTIONS=${suppressions}/leaks.txt:print_suppressions=0 UBSAN_OPTIONS=print_stacktrace=1)
elseif(HALYARD_SANITIZE MATCHES thread)
  list(APPEND HALYARD_TEST_ENV UCX_MEM_EVENTS=n UCX_MEM_MMAP_HOOK_MODE=none
       TSAN_OPTIONS=allocator_may_return_null=1:ignore_noninstrumented_modules=1:halt_on_error=1:${suppressions}/races.txt)
endif()

add_subdirectory(support)
add_subdirectory(standin)

# halyard_unit_test(NAME SOURCES...): a GoogleTest program that calls the library's insides, in one process.
function(halyard_unit_test name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE halyard_core GTest::gtest_main)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 120 ENVIRONMENT "${HALYARD_TEST_ENV}")
  add_dependencies(${name} standin)
endfunction()

# halyard_mpi_program(NAME SOURCES...): a GoogleTest program that uses MPI as an application does.
function(halyard_mpi_program name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE test_support)
endfunction()

# halyard_mpi_test(PROGRAM RANKS n... [ON shm|ucx|nodes...] [LABEL word] [FILTER pattern] [ENV a=b...] [THREADS])
# Runs the program under mpirun for each rank count and transport set-up; by default on shm and ucx.
function(halyard_mpi_test program)
  cmake_parse_arguments(arg THREADS "LABEL;FILTER" "RANKS;ON;ENV" ${ARGN})
  if(NOT arg_ON)
    set(arg_ON shm ucx)
  endif()
  set(options "")
  if(arg_FILTER)
    list(APPEND options --gtest_filter=${arg_FILTER})
  endif()
  if(arg_THREADS)
    list(APPEND options --threads)
  endif()
  foreach(ranks ${arg_RANKS})
    foreach(setup ${arg_ON})
      string(JOIN . name ${program} ${arg_LABEL} ${setup} ${ranks})
      add_test(NAME ${name} COMMAND ${PROJECT_BINARY_DIR}/bin/mpirun -n ${ranks} $<TARGET_FILE:${program}> ${options})
      set(environment ${HALYARD_TEST_ENV} ${HALYARD_TEST_ENV_${setup}} ${arg_ENV})
      set_tests_properties(${name} PROPERTIES TIMEOUT 120 ENVIRONMENT "${environment}")
    endforeach()
  endforeach()
endfunction()

# halyard_script_test(NAME FILE): a Python unittest file. TEST_PREFIX is the build tree, laid out as a prefix.
function(halyard_script_test name file)
  add_test(NAME ${name} COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/${file})
  set(environment ${HALYARD_TEST_ENV} TEST_PREFIX=${PROJECT_BINARY_DIR} PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/support)
  set_tests_properties(${name} PROPERTIES TIMEOUT 300 ENVIRONMENT "${environment}")
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
list(FILTER suites EXCLUDE REGEX "/(support|standin)/CMakeLists.txt$")
foreach(suite ${suites})
  get_filename_component(folder ${suite} DIRECTORY)
  add_subdirectory(${folder})
endforeach()

if(HALYARD_HAVE_GPU AND HALYARD_TEST_STANDIN)
  halyard_unit_test(standin_test standin/standin_test.cc)
  target_link_libraries(standin_test PRIVATE test_cuda)
endif()
