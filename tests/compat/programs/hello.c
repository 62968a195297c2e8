/* Prints the first word of the library's version, and the size of the job. As a plug-in, its entry is hello.
 */
#include "check.h"

int hello(void) {
  char version[MPI_MAX_LIBRARY_VERSION_STRING];
  int length = 0, one = 1, size = 0;
  MPI_Init(NULL, NULL);
  MPI_Get_library_version(version, &length);
  MPI_Allreduce(&one, &size, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  printf("%s %d\n", strtok(version, " "), size);
  return MPI_Finalize();
}

int main(void) { return hello(); }
