/* Loads the plug-ins that its arguments name, as Python would, and runs each. They spawn it too. */
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
  MPI_Comm parent = MPI_COMM_NULL;
  MPI_Init(&argc, &argv);
  MPI_Comm_get_parent(&parent);
  if (parent != MPI_COMM_NULL && argc > 1) MPI_Abort(parent, 1);
  if (parent != MPI_COMM_NULL) MPI_Comm_disconnect(&parent);
  for (int i = 1; i < argc; i++) {
    void *plugin = dlopen(argv[i], RTLD_NOW | RTLD_LOCAL);
    if (plugin == NULL) {
      fprintf(stderr, "%s\n", dlerror());
      return 1;
    }
    ((void (*)(void))dlsym(plugin, "use_sentinels"))();
  }
  return MPI_Finalize();
}
