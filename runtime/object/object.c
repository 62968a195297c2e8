#include "runtime/object/object.h"

#include "runtime/object/errors/errhandler.h"
#include "runtime/object/kinds/info.h"
#include "runtime/object/kinds/session.h"

hy_object *hy_predefined[HY_PREDEFINED_HANDLES];

/* These may be used before MPI starts. */
__attribute__((constructor)) static void predefine(void) {
  hy_object_predefine(&hy_errors_are_fatal.object);
  hy_object_predefine(&hy_errors_abort.object);
  hy_object_predefine(&hy_errors_return.object);
  hy_object_predefine(&hy_group_empty.object);
  hy_object_predefine((hy_object *)hy_info_env);
}
