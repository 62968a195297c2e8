/* probe COMMAND [ARGUMENT...]: asks MPI about the hardware, and prints the answers for topology_test.py.
 * Each line is a question, a colon, and one word from each rank. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WORD = 64, MOST_RANKS = 64, MOST_DIMS = 3 };
static const char TYPE_KEY[] = "mpi_hw_resource_type";
static int rank, ranks;

static void answer(const char *question, const char *word) {
  static char own[WORD], all[MOST_RANKS][WORD];
  snprintf(own, sizeof own, "%s", word);
  MPI_Gather(own, WORD, MPI_CHAR, all, WORD, MPI_CHAR, 0, MPI_COMM_WORLD);
  if (rank != 0) return;
  printf("%s:", question);
  for (int i = 0; i < ranks; i++) printf(" %s", all[i]);
  putchar('\n');
}

static void answer_number(const char *question, int number) {
  char word[WORD];
  snprintf(word, sizeof word, "%d", number);
  answer(question, number == MPI_UNDEFINED ? "-" : word);
}

/* The lowest world rank in it. */
static int name_of(MPI_Comm comm) {
  int least = MPI_UNDEFINED;
  if (comm != MPI_COMM_NULL) MPI_Allreduce(&rank, &least, 1, MPI_INT, MPI_MIN, comm);
  return least;
}

static void read_value(MPI_Info info, const char *key, char word[WORD]) {
  int length = WORD, found = 0;
  MPI_Info_get_string(info, key, &length, word, &found);
  if (!found) snprintf(word, WORD, "-");
}

static void keys(void) {
  MPI_Info info;
  int count = 0;
  MPI_Get_hw_resource_info(&info);
  MPI_Info_get_nkeys(info, &count);
  for (int i = 0; i < count; i++) {
    char key[MPI_MAX_INFO_KEY], value[WORD];
    MPI_Info_get_nthkey(info, i, key);
    read_value(info, key, value);
    answer(key, value);
  }
  MPI_Info_free(&info);
}

static void split(const char *type) {
  MPI_Info info;
  MPI_Comm comm;
  MPI_Info_create(&info);
  MPI_Info_set(info, TYPE_KEY, type);
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_HW_GUIDED, 0, info, &comm);
  answer_number(type, name_of(comm));
  if (comm != MPI_COMM_NULL) MPI_Comm_free(&comm);
  MPI_Info_free(&info);
}

/* Follows rank 0 down the hierarchy. */
static void walk(void) {
  for (MPI_Comm comm = MPI_COMM_WORLD, next = MPI_COMM_NULL;; comm = next) {
    MPI_Info info;
    char type[WORD];
    MPI_Info_create(&info);
    if (comm != MPI_COMM_NULL) MPI_Comm_split_type(comm, MPI_COMM_TYPE_HW_UNGUIDED, 0, info, &next);
    if (comm != MPI_COMM_NULL && comm != MPI_COMM_WORLD) MPI_Comm_free(&comm);
    read_value(info, TYPE_KEY, type);
    MPI_Info_free(&info);
    int going = next != MPI_COMM_NULL;
    MPI_Allreduce(MPI_IN_PLACE, &going, 1, MPI_INT, MPI_LOR, MPI_COMM_WORLD);
    if (!going) return;
    answer_number(type, name_of(next));
  }
}

static void pass_megabytes_on(MPI_Comm grid, int ndims) {
  static char data[1 << 20];
  for (int i = 0, from = 0, to = 0; i < ndims; i++) {
    MPI_Cart_shift(grid, i, 1, &from, &to);
    MPI_Sendrecv_replace(data, sizeof data, MPI_CHAR, to, 0, from, 0, grid, MPI_STATUS_IGNORE);
  }
}

static void grid(int ndims, char **lengths) {
  int dims[MOST_DIMS], periods[MOST_DIMS] = {0}, mapped = 0, created = MPI_UNDEFINED;
  for (int i = 0; i < ndims; i++) dims[i] = (int)strtol(lengths[i], NULL, 10);
  MPI_Comm comm;
  MPI_Cart_map(MPI_COMM_WORLD, ndims, dims, periods, &mapped);
  MPI_Cart_create(MPI_COMM_WORLD, ndims, dims, periods, 1, &comm);
  if (comm != MPI_COMM_NULL) MPI_Comm_rank(comm, &created);
  if (comm != MPI_COMM_NULL) pass_megabytes_on(comm, ndims);
  if (comm != MPI_COMM_NULL) MPI_Comm_free(&comm);
  answer_number("map", mapped);
  answer_number("create", created);
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  if (argc < 2 || ranks > MOST_RANKS) MPI_Abort(MPI_COMM_WORLD, 2);
  if (strcmp(argv[1], "keys") == 0) keys();
  if (strcmp(argv[1], "walk") == 0) walk();
  if (strcmp(argv[1], "grid") == 0 && argc - 2 <= MOST_DIMS) grid(argc - 2, argv + 2);
  for (int i = 2; strcmp(argv[1], "split") == 0 && i < argc; i++) split(argv[i]);
  return MPI_Finalize();
}
