/* Stands in for rdma-core's libraries when they are opened by name, and fails calls on demand. */
#include "strict.h"

#include <dlfcn.h>
#include <stdio.h>

static void *open_really(const char *file, int mode) {
  return ((typeof(dlopen) *)dlsym(RTLD_NEXT, "dlopen"))(file, mode);
}

/* This library depends on the real ones, so its handle finds in them whatever it does not define. */
EXPORT void *dlopen(const char *file, int mode) {
  static const char *const names[] = {"libibverbs.so.1", "librdmacm.so.1", "libmlx5.so.1"};
  Dl_info own;
  for (size_t index = 0; file && index < sizeof names / sizeof *names; index++)
    if (!strcmp(file, names[index]) && dladdr(names, &own)) return open_really(own.dli_fname, mode);
  return open_really(file, mode);
}

void *real_function(const char *name) { return dlsym(open_really("librdmacm.so.1", RTLD_NOW), name); }

static struct { char call[32]; int error; } failures[8];

/* Has a call fail with this errno from now on, or work again if that is zero. */
EXPORT void strict_fail(const char *call, int error) {
  size_t index = 0;
  while (failures[index].call[0] && strcmp(failures[index].call, call))
    if (++index == sizeof failures / sizeof *failures) abort();
  snprintf(failures[index].call, sizeof failures[index].call, "%s", call);
  failures[index].error = error;
}

int planned_failure(const char *call) {
  for (size_t index = 0; index < sizeof failures / sizeof *failures && failures[index].call[0]; index++)
    if (!strcmp(failures[index].call, call)) return failures[index].error;
  return 0;
}

__attribute__((constructor)) static void plan_failures(void) {
  char call[32];
  int error, used;
  for (const char *rest = getenv("STRICT_FAIL"); rest && sscanf(rest, " %31[^=]=%d%n", call, &error, &used) == 2; rest += used)
    strict_fail(call, error);
}

void undefined(const struct profile *profile, const char *what) {
  fprintf(stderr, "strict %s: %s\n", profile ? profile->name : "adapters", what);
  abort();
}
