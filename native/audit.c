/* mig-audit.so. The loader opens libraries with its own calls, and wrapping dlopen would break RUNPATH. As an auditor
 * we hear of each path just before it is tried, and make an input real. Only runs whose inputs include libraries pay
 * for this. */
#include <link.h>

#include "shim.h"

EXPORT unsigned la_version(__attribute__((unused)) unsigned supported) { return 1; }

EXPORT char *la_objsearch(const char *name, __attribute__((unused)) uintptr_t *cookie,
                          __attribute__((unused)) unsigned origin) {
  if (strchr(name, '/')) make_real_if_input(AT_FDCWD, name);
  return (char *)name;
}
