/* host LIBRARY FUNCTION...: loads each library as Python does, and calls its function unless that is "-". */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv) {
  for (int i = 1; i + 1 < argc; i += 2) {
    void *library = dlopen(argv[i], RTLD_NOW | RTLD_LOCAL);
    if (library == NULL) return fprintf(stderr, "%s\n", dlerror());
    if (strcmp(argv[i + 1], "-") != 0) ((void (*)(void))dlsym(library, argv[i + 1]))();
  }
  return 0;
}
