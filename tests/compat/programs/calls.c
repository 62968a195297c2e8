/* Passes each kind of value through a layer, in both directions. It needs three ranks. */
#include "check.h"

static int rank;

static void statuses(void) {
  MPI_Status status = {.MPI_ERROR = 77};
  int values[3] = {rank, 1, 2}, count = 0, flag = 1;
  MPI_Sendrecv_replace(values, 3, MPI_INT, (rank + 1) % 3, 5, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD,
                       &status);
  MPI_Get_count(&status, MPI_INT, &count);
  CHECK(status.MPI_SOURCE == (rank + 2) % 3 && status.MPI_TAG == 5 && status.MPI_ERROR == 77 && count == 3);
  MPI_Iprobe(0, 99, MPI_COMM_WORLD, &flag, &status);
  CHECK(!flag && status.MPI_TAG == 5);

  MPI_Message message;
  MPI_Mprobe(MPI_PROC_NULL, 0, MPI_COMM_WORLD, &message, MPI_STATUS_IGNORE);
  CHECK(message == MPI_MESSAGE_NO_PROC);
  MPI_Mrecv(NULL, 0, MPI_INT, &message, &status);
  CHECK(message == MPI_MESSAGE_NULL && status.MPI_SOURCE == MPI_PROC_NULL && status.MPI_TAG == MPI_ANY_TAG);

  MPI_Count large = 0;
  MPI_Status_set_elements_x(&status, MPI_BYTE, 5000000000);
  MPI_Status_set_cancelled(&status, 1);
  MPI_Get_elements_x(&status, MPI_BYTE, &large);
  MPI_Test_cancelled(&status, &flag);
  CHECK(large == 5000000000 && flag);
}

static void many_requests(int count) {
  MPI_Request *requests = malloc(count * sizeof *requests);
  MPI_Status *results = memset(malloc(count * sizeof *results), 0x55, count * sizeof *results);
  requests[0] = MPI_REQUEST_NULL;
  for (int i = 1; i < count; i++) MPI_Irecv(NULL, 0, MPI_INT, 0, i, MPI_COMM_SELF, &requests[i]);
  for (int i = 1; i < count; i++) MPI_Send(NULL, 0, MPI_INT, 0, i, MPI_COMM_SELF);
  MPI_Waitall(count, requests, results);
  CHECK(results[0].MPI_SOURCE == MPI_ANY_SOURCE);
  for (int i = 1; i < count; i++)
    CHECK(requests[i] == MPI_REQUEST_NULL && results[i].MPI_TAG == i && results[i].MPI_ERROR == MPI_SUCCESS);
  free(requests);
  free(results);
}

static void add(void *in, void *inout, int *count, MPI_Datatype *datatype) {
  CHECK(*datatype == MPI_INT && *count == 1);
  *(int *)inout += *(int *)in;
}

static void collectives(void) {
  int sum = rank, all[3] = {rank, rank, rank}, ones[3] = {1, 1, 1}, places[3] = {0, 4, 8};
  for (int i = 0; i < 2000; i++) { /* more ops than there are thunks */
    MPI_Op op;
    MPI_Op_create(add, 1, &op);
    if (i == 1999) MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, op, MPI_COMM_WORLD);
    MPI_Op_free(&op);
    CHECK(op == MPI_OP_NULL);
  }
  CHECK(sum == 3);
  /* Arguments that a call ignores may point nowhere. */
  MPI_Datatype types[3] = {MPI_INT, MPI_INT, MPI_INT}, *volatile nowhere = (MPI_Datatype *)0x10000;
  MPI_Alltoallw(MPI_IN_PLACE, NULL, NULL, nowhere, all, ones, places, types, MPI_COMM_WORLD);
  MPI_Allgather(MPI_IN_PLACE, 0, (MPI_Datatype)0x10000, all, 1, MPI_INT, MPI_COMM_WORLD);
  CHECK(all[0] == 0 && all[1] == 1 && all[2] == 2);
}

static void communicators(void) {
  MPI_Comm line, graph, node;
  int below = 0, above = 0, kind = 0, weighted = 1, size = 3, periodic = 0;
  MPI_Cart_create(MPI_COMM_WORLD, 1, &size, &periodic, 0, &line);
  MPI_Cart_shift(line, 0, 3, &below, &above);
  MPI_Topo_test(line, &kind);
  CHECK(below == MPI_PROC_NULL && above == MPI_PROC_NULL && kind == MPI_CART);
  MPI_Comm_compare(line, MPI_COMM_WORLD, &kind);
  CHECK(kind == MPI_CONGRUENT && MPI_Comm_f2c(MPI_Comm_c2f(line)) == line);
  CHECK(MPI_Type_f2c(MPI_Type_c2f(MPI_DOUBLE)) == MPI_DOUBLE);
  int *volatile unweighted = MPI_UNWEIGHTED;
  MPI_Dist_graph_create_adjacent(line, 1, &rank, unweighted, 1, &rank, unweighted, MPI_INFO_NULL, 0, &graph);
  MPI_Dist_graph_neighbors_count(graph, &below, &above, &weighted);
  CHECK(!weighted);
#ifdef OPEN_MPI
  MPI_Comm_split_type(MPI_COMM_WORLD, OMPI_COMM_TYPE_CLUSTER, 0, MPI_INFO_NULL, &node);
  MPI_Comm_size(node, &size);
  CHECK(size == 3);
  MPI_Comm_free(&node);
#endif
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);

  char given[120] = "", name[MPI_MAX_OBJECT_NAME + 1] = {[MPI_MAX_OBJECT_NAME] = '!'};
  MPI_Comm_set_name(node, memset(given, 'x', sizeof given - 1));
  MPI_Comm_get_name(node, name, &size);
  CHECK(name[MPI_MAX_OBJECT_NAME] == '!' && size == (int)strlen(name) && size >= 63);
  MPI_Comm_free(&node);
  MPI_Comm_free(&graph);
  MPI_Comm_free(&line);
  CHECK(line == MPI_COMM_NULL);
}

/* 19 is also the standard ABI's constant for the default block size. */
static void datatypes(void) {
  int sizes[2] = {40, 4}, ways[2] = {MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_BLOCK}, grid[2] = {2, 1};
  int blocks[2] = {19, MPI_DISTRIBUTE_DFLT_DARG}, given[12], count = 0, combiner = 0, bytes = 0;
  MPI_Datatype type, old;
  MPI_Type_create_darray(2, 0, 2, sizes, ways, blocks, grid, MPI_ORDER_FORTRAN, MPI_CHAR, &type);
  MPI_Type_size(type, &bytes);
  MPI_Type_get_envelope(type, &count, &count, &count, &combiner);
  MPI_Type_get_contents(type, 12, 0, 1, given, NULL, &old);
  CHECK(bytes == (19 + 2) * 4 && combiner == MPI_COMBINER_DARRAY && old == MPI_CHAR);
  CHECK(memcmp(&given[5], ways, sizeof ways) == 0 && memcmp(&given[7], blocks, sizeof blocks) == 0);
  CHECK(given[11] == MPI_ORDER_FORTRAN);
  MPI_Type_free(&type);
  MPI_Aint address = 0;
  MPI_Get_address(MPI_IN_PLACE, &address);
  CHECK(address == (MPI_Aint)MPI_IN_PLACE);
}

static MPI_Comm seen_comm;
static MPI_File seen_file;
static int seen_code;

static int erase(MPI_Comm comm, int keyval, void *value, void *extra_state) {
  seen_comm = comm;
  return value == extra_state ? MPI_SUCCESS : MPI_ERR_QUOTA;
}

static void attributes(void) {
  MPI_Comm copy;
  int keyval = 0, flag = 0, *value = NULL;
  MPI_Comm_create_keyval(MPI_COMM_DUP_FN, erase, &keyval, &flag);
  MPI_Comm_set_attr(MPI_COMM_WORLD, keyval, &flag);
  MPI_Comm_dup(MPI_COMM_WORLD, &copy);
  MPI_Comm_get_attr(copy, keyval, &value, &flag);
  CHECK(flag && value == &flag);
  MPI_Comm_free(&copy);
  MPI_Comm_delete_attr(MPI_COMM_WORLD, keyval);
  MPI_Comm_free_keyval(&keyval);
  CHECK(seen_comm == MPI_COMM_WORLD && keyval == MPI_KEYVAL_INVALID);
  MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_HOST, &value, &flag);
  CHECK(flag && *value == MPI_PROC_NULL);
}

static void on_comm_error(MPI_Comm *comm, int *code, ...) { seen_comm = *comm, seen_code = *code; }
static void on_file_error(MPI_File *file, int *code, ...) { seen_file = *file, seen_code = *code; }

int MPIX_Comm_revoke(MPI_Comm comm) __attribute__((weak));

static void errors(void) {
  MPI_Errhandler handler;
  MPI_Comm_create_errhandler(on_comm_error, &handler);
  MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
  MPI_Errhandler_free(&handler);
  for (int source = -6; source < 0; source++) {
    int flag = 0, code = MPI_Iprobe(source, 0, MPI_COMM_SELF, &flag, MPI_STATUS_IGNORE);
    CHECK(class_of(code) ==
          (source == MPI_ANY_SOURCE || source == MPI_PROC_NULL ? MPI_SUCCESS : MPI_ERR_RANK));
  }
  CHECK(seen_comm == MPI_COMM_SELF && seen_code == MPI_ERR_RANK);
  CHECK(MPIX_Comm_revoke(MPI_COMM_SELF) == MPI_ERR_UNSUPPORTED_OPERATION);

  MPI_Request request;
  MPI_Status status;
  MPI_Irecv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF, &request);
  MPI_Send(&rank, 1, MPI_INT, 0, 0, MPI_COMM_SELF);
  CHECK(MPI_Waitall(1, &request, &status) == MPI_ERR_IN_STATUS && status.MPI_ERROR == MPI_ERR_TRUNCATE);

  char text[MPI_MAX_ERROR_STRING];
  int added = 0, code = 0, length = 0, *last = NULL;
  MPI_Add_error_class(&added);
  MPI_Add_error_code(added, &code);
  MPI_Add_error_string(code, "ours");
  MPI_Error_string(code, text, &length);
  MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_LASTUSEDCODE, &last, &length);
  CHECK(added > MPI_ERR_LASTCODE && class_of(code) == added && *last == added && strcmp(text, "ours") == 0);
  MPI_Comm_call_errhandler(MPI_COMM_SELF, code);
  CHECK(seen_code == code);
}

static int query(void *state, MPI_Status *status) {
  status->MPI_SOURCE = MPI_PROC_NULL;
  return MPI_Status_set_elements(status, MPI_INT, *(int *)state);
}
static int release(void *state) { return *(int *)state = 0; }
static int cancel(void *state, int complete) { return MPI_SUCCESS; }

static void generalized_request(void) {
  MPI_Request request;
  MPI_Status status;
  int state = 7, count = 0;
  MPI_Grequest_start(query, release, cancel, &state, &request);
  MPI_Grequest_complete(request);
  MPI_Wait(&request, &status);
  MPI_Get_count(&status, MPI_INT, &count);
  CHECK(count == 7 && state == 0 && status.MPI_SOURCE == MPI_PROC_NULL);
}

static void window(void) {
  MPI_Win win;
  int *base = NULL, *flavor = NULL, flag = 0, got = -1;
  MPI_Win_allocate(sizeof(int), sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win);
  MPI_Win_get_attr(win, MPI_WIN_CREATE_FLAVOR, &flavor, &flag);
  *base = rank + 10;
  MPI_Win_fence(MPI_MODE_NOPRECEDE | MPI_MODE_NOPUT, win);
  MPI_Put(&rank, 1, MPI_INT, MPI_PROC_NULL, 0, 1, MPI_INT, win);
  MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
  MPI_Win_lock(MPI_LOCK_SHARED, 2, MPI_MODE_NOCHECK, win);
  MPI_Fetch_and_op(NULL, &got, MPI_INT, 2, 0, MPI_NO_OP, win);
  MPI_Win_unlock(2, win);
  CHECK(*flavor == MPI_WIN_FLAVOR_ALLOCATE && got == 12);
  MPI_Win_free(&win);
}

static void files(void) {
  MPI_File file;
  MPI_Errhandler handler;
  int mode = MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_DELETE_ON_CLOSE, got = 0;
  MPI_Offset end = 0;
  CHECK(MPI_File_open(MPI_COMM_WORLD, "absent", MPI_MODE_RDONLY, MPI_INFO_NULL, &file) ==
        MPI_ERR_NO_SUCH_FILE);
  CHECK(MPI_File_open(MPI_COMM_WORLD, "data", mode, MPI_INFO_NULL, &file) == MPI_SUCCESS);
  MPI_File_get_amode(file, &got);
  MPI_File_write_ordered(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE);
  MPI_File_sync(file);
  MPI_File_seek(file, -2, MPI_SEEK_END);
  MPI_File_get_position(file, &end);
  CHECK(got == mode && end == 10 && MPI_File_f2c(MPI_File_c2f(file)) == file);
  MPI_File_create_errhandler(on_file_error, &handler);
  MPI_File_set_errhandler(file, handler);
  MPI_Errhandler_free(&handler);
  MPI_File_call_errhandler(file, MPI_ERR_IO);
  CHECK(seen_file == file && seen_code == MPI_ERR_IO);
  MPI_File_close(&file);
  CHECK(file == MPI_FILE_NULL);
}

static void tools(void) {
  int provided = 0, verbosity = 0, bind = 0, none = 0, index = 0;
  CHECK(MPI_T_cvar_get_num(&index) == MPI_T_ERR_NOT_INITIALIZED);
  MPI_T_init_thread(MPI_THREAD_FUNNELED, &provided);
  MPI_T_cvar_get_info(0, NULL, &none, &verbosity, NULL, NULL, NULL, &index, &bind, NULL);
  CHECK(bind == MPI_T_BIND_NO_OBJECT && verbosity == MPI_T_VERBOSITY_USER_BASIC);
  MPI_T_finalize();
}

int main(void) {
  int provided = 0;
  MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  CHECK(provided == MPI_THREAD_MULTIPLE);
  statuses();
  many_requests(5);
  many_requests(6000);
  collectives();
  communicators();
  datatypes();
  attributes();
  generalized_request();
  window();
  files();
  tools();
  errors();
  MPI_Barrier(MPI_COMM_WORLD);
  puts("done");
  return MPI_Finalize();
}
