halyard_unit_test(work_test work_test.cc)
set_tests_properties(work_test PROPERTIES LABELS threads)
add_dependencies(threaded work_test)
