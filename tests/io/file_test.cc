// Opening, hints, views, positions and failures.
#include <sys/fsuid.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <thread>

#include "tests/io/scratch.h"

namespace {

using File = Scratch;

Hints hints_of(MPI_File file) {
  Hints hints;
  MPI_Info info;
  int count = 0;
  MPI_File_get_info(file, &info);
  MPI_Info_get_nkeys(info, &count);
  for (int i = 0; i < count; i++) {
    char key[MPI_MAX_INFO_KEY], value[MPI_MAX_INFO_VAL];
    int length = sizeof value, found = 0;
    MPI_Info_get_nthkey(info, i, key);
    MPI_Info_get_string(info, key, &length, value, &found);
    hints[key] = value;
  }
  MPI_Info_free(&info);
  return hints;
}

TEST_F(File, ReportsWhyItCannotBeOpened) {
  EXPECT_CLASS(open(MPI_MODE_RDONLY), MPI_ERR_NO_SUCH_FILE);
  EXPECT_NE(error_text(open(MPI_MODE_RDWR)).find(path), std::string::npos);
  EXPECT_CLASS(MPI_File_delete(path.c_str(), MPI_INFO_NULL), MPI_ERR_NO_SUCH_FILE);
  for (int amode : {0, MPI_MODE_RDONLY | MPI_MODE_CREATE, MPI_MODE_RDWR | MPI_MODE_WRONLY,
                    MPI_MODE_RDWR | MPI_MODE_SEQUENTIAL})
    EXPECT_CLASS(open(rank == ranks - 1 ? amode : MPI_MODE_RDWR), MPI_ERR_AMODE);
  if (ranks > 1) {
    EXPECT_CLASS(open(rank == 0 ? MPI_MODE_RDWR : MPI_MODE_RDONLY), MPI_ERR_NOT_SAME);
  }
  EXPECT_CLASS(MPI_File_open(MPI_COMM_WORLD, ".", MPI_MODE_RDONLY, MPI_INFO_NULL, &file), MPI_ERR_BAD_FILE);
  ASSERT_OK(open(MPI_MODE_WRONLY | MPI_MODE_CREATE | MPI_MODE_EXCL, {{"file_perm", "0400"}}));
  close();
  EXPECT_CLASS(open(MPI_MODE_WRONLY | MPI_MODE_CREATE | MPI_MODE_EXCL), MPI_ERR_FILE_EXISTS);
}

TEST_F(File, ThatIsNotOursToWriteIsRefused) {
  store(std::vector<int>(1));
  chmod(path.c_str(), 0444);
  MPI_Barrier(MPI_COMM_WORLD);
  // Root may write anything, so it takes another user's rights for the call.
  int before = setfsuid(geteuid() == 0 ? 65534 : geteuid());
  int code = open(MPI_MODE_WRONLY);
  setfsuid(before);
  EXPECT_CLASS(code, MPI_ERR_ACCESS);
}

TEST_F(File, HasTheHintsInEffect) {
  ASSERT_OK(open(MPI_MODE_RDWR | MPI_MODE_CREATE,
                 {{"cb_nodes", "999"}, {"cb_buffer_size", "many"}, {"file_perm", "600"}, {"unknown", "1"}}));
  Hints hints = hints_of(file);
  EXPECT_EQ(hints["cb_nodes"], std::to_string(ranks));
  EXPECT_GT(std::stoi(hints["cb_buffer_size"]), 0);
  EXPECT_EQ(hints["collective_buffering"], "true");
  EXPECT_EQ(hints["filename"], path);
  EXPECT_EQ(hints.count("mpi_memory_alloc_kinds"), 1U);
  EXPECT_EQ(hints.count("unknown"), 0U);
  struct stat status;
  stat(path.c_str(), &status);
  EXPECT_EQ(status.st_mode & 0777, 0600U);
  MPI_Info info;
  MPI_Info_create(&info);
  MPI_Info_set(info, "cb_buffer_size", "4096");
  ASSERT_OK(MPI_File_set_info(file, info));
  MPI_Info_free(&info);
  hints["cb_buffer_size"] = "4096";
  EXPECT_EQ(hints_of(file), hints);
}

TEST_F(File, TracksItsSizeAndPositions) {
  store(std::vector<int>(10));
  ASSERT_OK(open(MPI_MODE_RDWR | MPI_MODE_APPEND));
  MPI_Offset at = 0;
  MPI_File_get_position(file, &at);
  EXPECT_EQ(at, 40);
  MPI_File_get_position_shared(file, &at);
  EXPECT_EQ(at, 40);
  ASSERT_OK(view(4, MPI_INT, every(4, MPI_INT)));
  ASSERT_OK(MPI_File_seek(file, -1, MPI_SEEK_END));
  MPI_File_get_position(file, &at);
  EXPECT_EQ(at, 2);
  MPI_File_get_byte_offset(file, at, &at);
  EXPECT_EQ(at, 36);
  EXPECT_CLASS(MPI_File_seek(file, -3, MPI_SEEK_CUR), MPI_ERR_ARG);
  ASSERT_OK(MPI_File_preallocate(file, 100));
  ASSERT_OK(MPI_File_preallocate(file, 50));
  ASSERT_OK(MPI_File_sync(file));
  MPI_File_get_size(file, &at);
  EXPECT_EQ(at, 100);

  MPI_Datatype etype, filetype;
  char datarep[MPI_MAX_DATAREP_STRING];
  MPI_Aint lb = 0, extent = 0;
  ASSERT_OK(MPI_File_get_view(file, &at, &etype, &filetype, datarep));
  MPI_Type_get_extent(filetype, &lb, &extent);
  EXPECT_TRUE(at == 4 && etype == MPI_INT && extent == 16 && std::string(datarep) == "native");
  ASSERT_OK(MPI_Type_free(&filetype));
}

TEST_F(File, RefusesABadViewOnAllRanks) {
  auto picking = [&](int second) {
    const int lengths[] = {2, 1}, places[] = {1, rank == 0 ? second : 5};
    MPI_Datatype type;
    MPI_Type_indexed(2, lengths, places, MPI_INT, &type);
    return type;
  };
  store(std::vector<int>{0, 1, 2, 3, 4, 5});
  ASSERT_OK(open());
  for (int second : {-1, 0, 2}) EXPECT_CLASS(view(0, MPI_INT, picking(second)), MPI_ERR_IO);
  EXPECT_CLASS(view(0, MPI_DOUBLE, picking(5)), MPI_ERR_TYPE);
  EXPECT_CLASS(view(-4, MPI_INT, picking(5)), MPI_ERR_ARG);
  EXPECT_CLASS(view(0, MPI_INT, picking(5), "xdr"), MPI_ERR_UNSUPPORTED_DATAREP);
  close();
  ASSERT_OK(open(MPI_MODE_RDONLY));
  ASSERT_OK(view(0, MPI_INT, picking(2)));
  std::vector<int> got(3);
  ASSERT_OK(MPI_File_read_all(file, got.data(), 3, MPI_INT, MPI_STATUS_IGNORE));
  EXPECT_EQ(got, (std::vector<int>{1, 2, rank == 0 ? 2 : 5}));
}

TEST_F(File, RefusesWhatItsModeForbids) {
  int value = 0;
  MPI_Request request;
  ASSERT_OK(open(MPI_MODE_WRONLY | MPI_MODE_CREATE | MPI_MODE_SEQUENTIAL));
  EXPECT_CLASS(MPI_File_read_shared(file, &value, 1, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_ACCESS);
  EXPECT_CLASS(MPI_File_write(file, &value, 1, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_UNSUPPORTED_OPERATION);
  ASSERT_OK(MPI_File_write_ordered(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE));
  ASSERT_OK(MPI_File_set_view(file, MPI_DISPLACEMENT_CURRENT, MPI_INT, MPI_INT, "native", MPI_INFO_NULL));
  ASSERT_OK(MPI_File_write_ordered(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE));
  EXPECT_EQ(load<int>().size(), 2U * ranks);
  close();
  ASSERT_OK(open(MPI_MODE_RDONLY));
  EXPECT_CLASS(MPI_File_iwrite(file, &value, 1, MPI_INT, &request), MPI_ERR_READ_ONLY);
  EXPECT_CLASS(MPI_File_set_size(file, 0), MPI_ERR_READ_ONLY);
  EXPECT_CLASS(MPI_File_read_all_end(file, &value, MPI_STATUS_IGNORE), MPI_ERR_IO);
  for (MPI_Offset offset : {MPI_Offset{-1}, MPI_Offset{INT64_MAX}})
    EXPECT_CLASS(MPI_File_read_at_all(file, rank == 0 ? offset : 0, &value, 1, MPI_INT, MPI_STATUS_IGNORE),
                 MPI_ERR_ARG);
}

TEST_F(File, OnAFullDiskFailsOnEveryRank) {
  ASSERT_OK(MPI_File_open(MPI_COMM_WORLD, "/dev/full", MPI_MODE_WRONLY, MPI_INFO_NULL, &file));
  std::vector<int> data(50000);
  EXPECT_CLASS(MPI_File_write(file, data.data(), 50000, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_NO_SPACE);
  ASSERT_OK(view(rank * sizeof(int), MPI_INT, every(ranks, MPI_INT)));
  EXPECT_CLASS(MPI_File_write_all(file, data.data(), 50000, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_NO_SPACE);
}

TEST_F(File, ThatTakesOnlyAPartOfAWriteFails) {
  ASSERT_OK(open());
  std::vector<char> data(5000);
  rlimit before, small;
  getrlimit(RLIMIT_FSIZE, &before);
  small = {3000, before.rlim_max};
  auto *handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  int code = MPI_File_write(file, data.data(), 5000, MPI_CHAR, MPI_STATUS_IGNORE);
  setrlimit(RLIMIT_FSIZE, &before);
  std::signal(SIGXFSZ, handler);
  EXPECT_CLASS(code, MPI_ERR_NO_SPACE);
}

// One thread keeps emptying the file while another writes short runs to it. No handler is needed, or
// installed.
TEST_F(File, ThatIsCutShortUnderAWriteOfShortRunsRaisesNoSignal) {
  const std::vector<int> data(12000, 7);
  const int count = static_cast<int>(data.size());
  ASSERT_OK(open());
  ASSERT_OK(view(0, MPI_INT, every(2, MPI_INT)));
  std::atomic<bool> writing = true;
  std::atomic<int> foreign_handlers = 0;
  struct sigaction before = {};
  sigaction(SIGBUS, nullptr, &before);
  std::thread cutter([&] {
    for (struct sigaction now = {}; writing && rank == 0 && truncate(path.c_str(), 0) == 0;)
      if (sigaction(SIGBUS, nullptr, &now) == 0 && now.sa_handler != before.sa_handler) foreign_handlers++;
  });
  for (int round = 0; round < 20 && rank == 0; round++)
    EXPECT_EQ(error_text(MPI_File_write_at(file, 0, data.data(), count, MPI_INT, MPI_STATUS_IGNORE)), "");
  writing = false;
  cutter.join();
  EXPECT_EQ(foreign_handlers, 0);
  if (rank == 0) ASSERT_OK(MPI_File_write_at(file, 0, data.data(), count, MPI_INT, MPI_STATUS_IGNORE));
  std::vector<int> got = load<int>();
  EXPECT_EQ(std::count(got.begin(), got.end(), 7), count);
}

TEST_F(File, StaysOpenOnAllRanksIfOneCannotCloseIt) {
  int value = 0;
  ASSERT_OK(open());
  ASSERT_OK(MPI_File_read_all_begin(file, &value, 1, MPI_INT));
  if (rank != 0) ASSERT_OK(MPI_File_read_all_end(file, &value, MPI_STATUS_IGNORE));
  EXPECT_CLASS(MPI_File_close(&file), MPI_ERR_IO);
  if (rank == 0) ASSERT_OK(MPI_File_read_all_end(file, &value, MPI_STATUS_IGNORE));
}

}  // namespace
