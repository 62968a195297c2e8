# These tests build their programs with the real MPICH and Open MPI, from scripts/unpack-packages.
find_library(PMIX_LIBRARY pmix HINTS ${PMIX_LIBRARY_DIRS} REQUIRED)
foreach(name calls facts loader)
  halyard_script_test(compat_${name}_test ${name}_test.py)
  set_property(TEST compat_${name}_test PROPERTY SKIP_RETURN_CODE 77)
  set_property(TEST compat_${name}_test APPEND PROPERTY ENVIRONMENT TEST_SANITIZE=${HALYARD_SANITIZE}
               TEST_CC=${CMAKE_C_COMPILER} TEST_STANDIN=$<BOOL:${HALYARD_TEST_STANDIN}>
               TEST_PMIX=-isystem${PMIX_INCLUDE_DIR},${PMIX_LIBRARY})
endforeach()
