/* Array descriptors as other compilers were seen to pass them, so that they are tested without those. */
#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void mpi_pack_f08ts_(const void *in, const int *count, const int *type, void *out, const int *size,
                     int *position, const int *comm, int *ierror);

/* The mark of modules from a gfortran that may leave a span undefined. The library's own may have it. */
#ifdef OMITS_SPANS
__attribute__((visibility("default"))) int mpi_fortran_omits_spans_;
static const bool omits_spans = true;
#else
extern int mpi_fortran_omits_spans_ __attribute__((weak, visibility("default")));
#define omits_spans (&mpi_fortran_omits_spans_ != NULL)
#endif

typedef enum verdict { UNDERSTOOD, REFUSED, NEEDS_SPANS } verdict;
enum { COUNT = 6, LONG = 40, GNU_1D = 0x101, GNU_2D = 0x102, GNU_ANY_1D = 0xa01 };
#define GNU(rank_and_type) ((int64_t)(rank_and_type) << 32)
#define FLANG(rank) (0x0100090000000000 | (int64_t)(rank) << 32 | 20240719)

/* Each describes a part of an array of LONG integers on the heap, in which element i holds i. */
static const struct {
  const char *name;
  int first;
  int64_t words[11]; /* after the address */
  int expected[COUNT];
  verdict verdict;
} cases[] = {
    {"gfortran: a section",
     21,
     {0, 4, GNU(GNU_2D), 4, 3, 1, 3, -20, 1, 2},
     {21, 24, 27, 1, 4, 7},
     UNDERSTOOD},
    {"flang: a section", 21, {4, FLANG(2), 1, 3, 12, 1, 2, -80}, {21, 24, 27, 1, 4, 7}, UNDERSTOOD},
    {"ifx: a section", 21, {4, 0, 1, 2, 0, 3, 12, 1, 2, -80, 1}, {21, 24, 27, 1, 4, 7}, UNDERSTOOD},
    {"flang: a scalar", 2, {4, FLANG(0), -1, -1}, {2, 3, 4, 5, 6, 7}, UNDERSTOOD},
    {"ifx: an offset", 0, {4, -8, 0x40000001, 1, 0, 6, 8, 1}, {0, 2, 4, 6, 8, 10}, UNDERSTOOD},
    {"gfortran: a pointer to a component",
     0,
     {-1, 4, GNU(GNU_1D), 8, 1, 1, LONG / 2},
     {0, 2, 4, 6, 8, 10},
     NEEDS_SPANS},
    {"gfortran: CLASS(*)", 0, {-1, 8, GNU(GNU_ANY_1D), 4, 1, 1, LONG}, {0, 1, 2, 3, 4, 5}, UNDERSTOOD},
    {"gfortran: a span left as 0", 0, {-1, 4, GNU(GNU_1D), 0, 1, 1, LONG}, {0, 1, 2, 3, 4, 5}, UNDERSTOOD},
    {"gfortran: a pointer left in the span",
     0,
     {-1, 4, GNU(GNU_1D), 0x7ffc51e4ee80, 1, 1, LONG},
     {0, 1, 2, 3, 4, 5},
     UNDERSTOOD},
    {"gfortran: a span that leads out of memory",
     0,
     {-1, 4, GNU(GNU_1D), 1L << 46, 1, 1, LONG},
     {0, 1, 2, 3, 4, 5},
     UNDERSTOOD},
    {"gfortran 11: a section of CLASS(*)",
     0,
     {-2, 0, GNU(0xb01), 4, 2, 1, COUNT},
     {0, 2, 4, 6, 8, 10},
     UNDERSTOOD},
    {"gfortran: a C_PTR or a CLASS(*) scalar", 0, {-1, 8, GNU(0xa00), 8}, {0}, REFUSED},
    {"gfortran: C_PTR components or wide CLASS(*)", 0, {-1, 8, GNU(GNU_ANY_1D), 16, 1, 1, 3}, {0}, REFUSED},
};

int main(void) {
  MPI_Init(NULL, NULL);
  MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
  int *array = malloc(LONG * sizeof *array), failures = 0;
  if (array == NULL) return 1;
  for (int i = 0; i < LONG; i++) array[i] = i;
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    int packed[COUNT] = {0}, type = MPI_Type_toint(MPI_INTEGER), comm = MPI_Comm_toint(MPI_COMM_SELF);
    int64_t in[12] = {(intptr_t)(array + cases[i].first)}, out[] = {(intptr_t)packed, 0, 4, GNU(0x100), 4};
    memcpy(in + 1, cases[i].words, sizeof cases[i].words);
    int err = MPI_SUCCESS;
    mpi_pack_f08ts_(in, &(int){COUNT}, &type, out, &(int){sizeof packed}, &(int){0}, &comm, &err);
    MPI_Error_class(err, &err);
    bool refused = cases[i].verdict == REFUSED || (cases[i].verdict == NEEDS_SPANS && omits_spans);
    if (refused ? err == MPI_ERR_BUFFER : memcmp(packed, cases[i].expected, sizeof packed) == 0) continue;
    printf("FAILED: %s\n", cases[i].name);
    failures++;
  }
  free(array);
  MPI_Finalize();
  return failures;
}
