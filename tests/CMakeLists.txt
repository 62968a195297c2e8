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

# All that the tests with the label "threads" need.
add_custom_target(threaded)
add_dependencies(threaded mpirun standin)

# halyard_test(NAME COMMAND words... [ENV a=b...] [TIMEOUT seconds] [THREADED targets...] [UNSANITIZED reason])
# THREADED gives the label, and names the programs that the test runs. UNSANITIZED skips it under any sanitizer.
function(halyard_test name)
  cmake_parse_arguments(arg "" "TIMEOUT;UNSANITIZED" "COMMAND;ENV;THREADED" ${ARGN})
  if(NOT arg_TIMEOUT)
    set(arg_TIMEOUT 120)
  endif()
  if(HALYARD_SANITIZE AND arg_UNSANITIZED)
    add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E echo "Skipped: ${arg_UNSANITIZED}")
    set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION Skipped)
    return()
  elseif(HALYARD_SANITIZE)
    math(EXPR arg_TIMEOUT "2 * ${arg_TIMEOUT}")
  endif()
  add_test(NAME ${name} COMMAND ${arg_COMMAND})
  set(environment ${HALYARD_TEST_ENV} ${arg_ENV})
  set_tests_properties(${name} PROPERTIES TIMEOUT ${arg_TIMEOUT} ENVIRONMENT "${environment}")
  if(arg_THREADED)
    set_tests_properties(${name} PROPERTIES LABELS threads)
    add_dependencies(threaded ${arg_THREADED})
  endif()
endfunction()

# halyard_unit_test(NAME SOURCES...): a GoogleTest program that calls the library's insides, in one process.
function(halyard_unit_test name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE halyard_core GTest::gtest_main)
  add_dependencies(${name} standin)
  halyard_test(${name} COMMAND ${name})
endfunction()

# halyard_mpi_program(NAME SOURCES...): a GoogleTest program that uses MPI as an application does.
function(halyard_mpi_program name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE test_support)
endfunction()

# halyard_mpi_test(PROGRAM RANKS n... [ON shm|ucx|nodes...] [LABEL word] [FILTER pattern] [ENV a=b...]
#                  [THREADS] [OWN_THREADS] [UNSANITIZED reason])
# Runs the program under mpirun for each rank count and transport set-up; by default on shm and ucx.
# THREADS asks for MPI_THREAD_MULTIPLE. OWN_THREADS says that the library starts threads. Both give the label "threads".
function(halyard_mpi_test program)
  cmake_parse_arguments(arg "THREADS;OWN_THREADS" "LABEL;FILTER;UNSANITIZED" "RANKS;ON;ENV" ${ARGN})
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
  if(arg_THREADS OR arg_OWN_THREADS)
    list(APPEND options THREADED ${program})
  endif()
  foreach(ranks ${arg_RANKS})
    foreach(setup ${arg_ON})
      string(JOIN . name ${program} ${arg_LABEL} ${setup} ${ranks})
      halyard_test(${name} COMMAND ${PROJECT_BINARY_DIR}/bin/mpirun -n ${ranks} $<TARGET_FILE:${program}> ${options}
                   ENV ${HALYARD_TEST_ENV_${setup}} ${arg_ENV} UNSANITIZED "${arg_UNSANITIZED}")
    endforeach()
  endforeach()
endfunction()

# halyard_script_test(NAME FILE [options of halyard_test]): a Python unittest file. TEST_PREFIX is the build tree,
# laid out as a prefix. It has the label "script".
function(halyard_script_test name file)
  halyard_test(${name} COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/${file} TIMEOUT 300
               ENV TEST_PREFIX=${PROJECT_BINARY_DIR} PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/support ${ARGN})
  set_property(TEST ${name} APPEND PROPERTY LABELS script)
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
