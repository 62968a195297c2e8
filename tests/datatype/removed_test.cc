// The calls and the bound markers that MPI-3.0 removed.
#include <tuple>
#include <vector>

#include "tests/support/mpi_test.h"

namespace {

struct Member {
  MPI_Datatype type;
  MPI_Aint place;
};

MPI_Datatype make(const std::vector<Member> &members) {
  std::vector<int> lengths(members.size(), 1);
  std::vector<MPI_Aint> places;
  std::vector<MPI_Datatype> types;
  for (const Member &member : members) {
    places.push_back(member.place);
    types.push_back(member.type);
  }
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Type_struct((int)members.size(), lengths.data(), places.data(), types.data(), &type);
  MPI_Type_commit(&type);
  return type;
}

TEST(Removed, EachMarkerSetsOnlyItsOwnBound) {
  MPI_Datatype padded = make({{MPI_INT, 0}, {MPI_UB, 10}});
  const struct {
    const char *name;
    std::vector<Member> members;
    MPI_Aint lb, ub;
  } cases[] = {
      {"both", {{MPI_LB, -3}, {MPI_INT, 0}, {MPI_UB, 6}}, -3, 6},
      {"an upper one, which ends padding", {{MPI_DOUBLE, 8}, {MPI_UB, 17}}, 8, 17},
      {"a lower one, which does not", {{MPI_LB, -1}, {MPI_INT, 0}}, -1, 7},
      {"inside the data", {{MPI_INT, 0}, {MPI_UB, 4}, {MPI_INT, 40}}, 0, 4},
      {"in a member", {{MPI_INT, 0}, {padded, 8}, {MPI_INT, 100}}, 0, 18},
      {"no data", {{MPI_UB, 5}}, 5, 5},
  };
  for (const auto &c : cases) {
    MPI_Datatype type = make(c.members);
    MPI_Aint lb = 0, ub = 0, extent = 0;
    MPI_Type_lb(type, &lb);
    MPI_Type_ub(type, &ub);
    MPI_Type_extent(type, &extent);
    EXPECT_EQ(std::make_tuple(lb, ub, extent), std::make_tuple(c.lb, c.ub, c.ub - c.lb)) << c.name;
    MPI_Type_free(&type);
  }
  MPI_Type_free(&padded);
}

TEST(Removed, MarkersMoveNoData) {
  MPI_Datatype second = make({{MPI_LB, 0}, {MPI_INT, 4}, {MPI_UB, 12}});
  const std::vector<int> sent = {1, 2, 3, 4, 5, 6};
  std::vector<int> got(6);
  MPI_Status status;
  MPI_Sendrecv(sent.data(), 2, second, 0, 0, got.data(), 2, second, 0, 0, MPI_COMM_SELF, &status);
  EXPECT_EQ(got, (std::vector<int>{0, 2, 0, 0, 5, 0}));
  int elements = 0;
  MPI_Get_elements(&status, second, &elements);
  EXPECT_EQ(elements, 2);

  std::vector<char> packed(8);
  MPI_Aint position = 0;
  MPI_Pack_external("external32", sent.data(), 2, second, packed.data(), 8, &position);
  EXPECT_EQ(packed, (std::vector<char>{0, 0, 0, 2, 0, 0, 0, 5}));
  MPI_Type_free(&second);
}

TEST(Removed, TheConstructorsTakeBytes) {
  int values[8] = {0, 1, 2, 3, 4, 5, 6, 7}, lengths[] = {1, 2};
  MPI_Aint places[2];
  MPI_Address(&values[5], &places[0]);
  MPI_Address(&values[1], &places[1]);
  MPI_Datatype scattered = MPI_DATATYPE_NULL, spaced = MPI_DATATYPE_NULL;
  MPI_Type_hindexed(2, lengths, places, MPI_INT, &scattered);
  MPI_Type_hvector(3, 1, 8, MPI_INT, &spaced);
  MPI_Type_commit(&scattered);
  MPI_Type_commit(&spaced);
  std::vector<int> got(5);
  MPI_Sendrecv(MPI_BOTTOM, 1, scattered, 0, 0, got.data(), 1, spaced, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
  EXPECT_EQ(got, (std::vector<int>{5, 0, 1, 0, 2}));
  MPI_Type_free(&scattered);
  MPI_Type_free(&spaced);
}

int seen = 0;
MPI_Handler_function note;
void note(MPI_Comm *, int *code, ...) { seen = *code; }

TEST(Removed, ErrorHandlers) {
  MPI_Errhandler before = MPI_ERRHANDLER_NULL, handler = MPI_ERRHANDLER_NULL;
  MPI_Errhandler_get(MPI_COMM_SELF, &before);
  MPI_Errhandler_create(note, &handler);
  MPI_Errhandler_set(MPI_COMM_SELF, handler);
  MPI_Comm_call_errhandler(MPI_COMM_SELF, MPI_ERR_TAG);
  MPI_Errhandler_set(MPI_COMM_SELF, before);
  MPI_Errhandler_free(&handler);
  EXPECT_EQ(seen, MPI_ERR_TAG);
}

}  // namespace
