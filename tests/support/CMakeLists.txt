add_library(test_support STATIC main.cc memory.cc)
target_include_directories(test_support PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR})
target_link_libraries(test_support PUBLIC mpi_abi GTest::gtest ${CMAKE_DL_LIBS})
