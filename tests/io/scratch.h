// A file that all ranks of a test open, in a directory of its own, and that plain POSIX calls can check.
#pragma once
#include <unistd.h>

#include <fstream>
#include <map>

#include "tests/support/mpi_test.h"

using Hints = std::map<std::string, std::string>;

class Scratch : public testing::Test {
 protected:
  void SetUp() override {
    directory_ = testing::TempDir() + "halyard-io-XXXXXX";
    if (rank == 0) {
      ASSERT_NE(mkdtemp(directory_.data()), nullptr);
    }
    MPI_Bcast(directory_.data(), static_cast<int>(directory_.size()), MPI_CHAR, 0, MPI_COMM_WORLD);
    path = directory_ + "/data";
  }

  void TearDown() override {
    if (file != MPI_FILE_NULL && !HasFailure()) close();
    if (!HasFailure()) MPI_Barrier(MPI_COMM_WORLD);
    if (rank != 0) return;
    unlink(path.c_str());
    EXPECT_EQ(rmdir(directory_.c_str()), 0) << "a helper file is left";
  }

  int open(int amode = MPI_MODE_RDWR | MPI_MODE_CREATE, const Hints &hints = {}) {
    MPI_Info info;
    MPI_Info_create(&info);
    for (const auto &[key, value] : hints) MPI_Info_set(info, key.c_str(), value.c_str());
    int code = MPI_File_open(MPI_COMM_WORLD, path.c_str(), amode, info, &file);
    MPI_Info_free(&info);
    return code;
  }

  void close() { ASSERT_OK(MPI_File_close(&file)); }

  // Takes the filetype.
  int view(MPI_Offset displacement, MPI_Datatype etype, MPI_Datatype filetype,
           const char *datarep = "native") {
    MPI_Type_commit(&filetype);
    int code = MPI_File_set_view(file, displacement, etype, filetype, datarep, MPI_INFO_NULL);
    MPI_Type_free(&filetype);
    return code;
  }

  // These two are collective.
  template <typename T>
  void store(const std::vector<T> &values) {
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
      std::ofstream(path).write(reinterpret_cast<const char *>(values.data()), values.size() * sizeof(T));
    MPI_Barrier(MPI_COMM_WORLD);
  }

  template <typename T>
  std::vector<T> load() {
    MPI_Barrier(MPI_COMM_WORLD);
    std::ifstream in(path, std::ios::ate);
    std::vector<T> values(in.tellg() / sizeof(T));
    in.seekg(0).read(reinterpret_cast<char *>(values.data()), values.size() * sizeof(T));
    MPI_Barrier(MPI_COMM_WORLD);
    return values;
  }

  const int rank = rank_in(), ranks = size_of();
  std::string path;
  MPI_File file = MPI_FILE_NULL;

 private:
  std::string directory_;
};

inline int count_of(const MPI_Status &status, MPI_Datatype type) {
  int count = -1;
  MPI_Get_count(&status, type, &count);
  return count;
}

// Every `period`th element.
inline MPI_Datatype every(int period, MPI_Datatype element) {
  MPI_Aint lb = 0, extent = 0;
  MPI_Datatype type;
  MPI_Type_get_extent(element, &lb, &extent);
  MPI_Type_create_resized(element, 0, period * extent, &type);
  return type;
}
