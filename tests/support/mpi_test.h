// What every test under mpirun includes. main() starts MPI with MPI_ERRORS_RETURN on the predefined
// communicators (and MPI_THREAD_MULTIPLE under --threads), and ends the job when a test fails on any rank.
#pragma once
#include <gtest/gtest.h>
#include <mpi.h>

#include <vector>

#include "tests/support/memory.h"

#define ASSERT_OK(call) ASSERT_EQ(error_text(call), "")
#define EXPECT_CLASS(call, want) EXPECT_EQ(error_class(call), want)

std::string error_text(int code);  // empty for MPI_SUCCESS
int error_class(int code);
int rank_in(MPI_Comm comm = MPI_COMM_WORLD);
int size_of(MPI_Comm comm = MPI_COMM_WORLD);
