halyard_script_test(tools_test tools_test.py)
halyard_script_test(manual_test manual_test.py)
halyard_script_test(package_test package_test.py)
set_property(TEST package_test APPEND PROPERTY ENVIRONMENT TEST_NVCC=${NVCC}
             TEST_FORTRAN=$<$<TARGET_EXISTS:mpifort_abi>:${CMAKE_Fortran_COMPILER}>)
