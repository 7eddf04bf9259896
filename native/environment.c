/* Puts the shim back into the environment of a child, however the program has rebuilt it. All on the stack: the caller
 * may be a vfork child. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "shim.h"

#define ASAN_SETTING "verify_asan_link_order=0" /* or programs built with ASan abort under any preload */

enum { OWN_VARIABLES = 4 };
static const char *const own_names[OWN_VARIABLES] = {"LD_PRELOAD=", "LD_AUDIT=", "ASAN_OPTIONS=", "MIG_PAGER="};

/* glibc opens what these name with calls of its own, and takes a failure to mean that it is not there. */
static void provide_glibcs_files(int folder, char *const environment[]) {
  static const char *const names[] = {"TZ",      "TZDIR",         "LOCPATH",    "GCONV_PATH",
                                      "NLSPATH", "TEXTDOMAINDIR", "HOSTALIASES"};
  for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
    for (const char *list = variable_in(environment, names[i]); list && *list;
         list += strcspn(list, ":"), list += *list == ':') {
      size_t length = strcspn(list, ":%");
      if (length >= PATH_MAX || !memchr(list, '/', length) || starts_with(list, "/usr/")) continue;
      char path[length + 1];
      *(char *)mempcpy(path, list, length) = 0;
      tell_place(OP_PROVIDE, folder, path, 0);
    }
  }
}

long judge_program(int folder, const char *path, char *const environment[]) {
  if (pager_address()) provide_glibcs_files(folder, environment);
  long verdict = pager_address() ? examine_program(folder, path) : BYPASS_NONE;
  if (verdict != BYPASS_NONE || !pager_address()) return verdict;
  /* After a chroot, the loader would not find us. */
  bool without_shim = leaves_the_run(environment) || KERNEL(SYS_access, own_path(), F_OK);
  return without_shim && !KERNEL(SYS_faccessat, folder, path, X_OK) ? BYPASS_ASKED : BYPASS_NONE;
}

/* By the off switch, or as the command of a `mig run` inside this one. */
bool leaves_the_run(char *const environment[]) {
  const char *setting = variable_in(environment, "MIG_SHIM"), *pager = variable_in(environment, "MIG_PAGER");
  return (setting && !strcmp(setting, "off")) || (pager && pager_address() && strcmp(pager, pager_address()));
}

static bool is_own(const char *entry) {
  for (int i = 0; i < OWN_VARIABLES; i++)
    if (starts_with(entry, own_names[i])) return true;
  return false;
}

/* Writes NAME=list, with `item` once and last, or not at all. Last, so that other preloads see calls before we do. */
static char *write_list(char *entry, const char *name, const char *list, const char *separators, const char *item,
                        bool wanted) {
  char *start = stpcpy(entry, name), *end = start;
  while (list && *list) {
    size_t length = strcspn(list, separators);
    if (length && (length != strlen(item) || memcmp(list, item, length))) end = stpcpy(mempcpy(end, list, length), ":");
    list += length + (list[length] != 0);
  }
  if (wanted)
    strcpy(end, item);
  else if (end > start)
    end[-1] = 0;
  return wanted || end > start ? entry : NULL;
}

static size_t length_of(const char *text) { return text ? strlen(text) : 0; }

/* The shim is not `wanted` under the listener, or once every input is real. It is then taken out: musl's loader would
 * fail on it. */
long with_shim_environment(char *const environment[], bool wanted, long (*start)(char *const environment[], void *),
                           void *context) {
  const char *address = pager_address(), *pager = variable_in(environment, "MIG_PAGER");
  if (!address || (pager && strcmp(pager, address))) return start(environment, context);

  const char *shim = own_path();
  char auditor[strlen(shim) + sizeof "mig-audit.so"];
  strcpy(mempcpy(auditor, shim, (size_t)(strrchr(shim, '/') + 1 - shim)), "mig-audit.so");
  const char *preloads = variable_in(environment, "LD_PRELOAD"), *auditors = variable_in(environment, "LD_AUDIT");
  const char *asan = variable_in(environment, "ASAN_OPTIONS");
  char preload_entry[32 + length_of(preloads) + strlen(shim)], audit_entry[32 + length_of(auditors) + sizeof auditor];
  char asan_entry[32 + length_of(asan) + sizeof ASAN_SETTING], pager_entry[32 + strlen(address)];
  char *own[OWN_VARIABLES] = {
      write_list(preload_entry, own_names[0], preloads, ": ", shim, wanted),
      write_list(audit_entry, own_names[1], auditors, ":", auditor, wanted && address[LIBRARIES_AT] == '+'),
      write_list(asan_entry, own_names[2], asan, ":", ASAN_SETTING, wanted),
      write_list(pager_entry, own_names[3], NULL, "", address, wanted),
  };

  size_t count = 0, kept = 0;
  while (environment && environment[count]) count++;
  char *complete[count + OWN_VARIABLES + 1];
  for (size_t i = 0; i < count; i++)
    if (!is_own(environment[i])) complete[kept++] = environment[i];
  for (int i = 0; i < OWN_VARIABLES; i++)
    if (own[i]) complete[kept++] = own[i];
  complete[kept] = NULL;
  return start(complete, context);
}

static long adopt_own_variables(char *const environment[], __attribute__((unused)) void *context) {
  for (; *environment; environment++) {
    if (!is_own(*environment)) continue;
    const char *value = strchr(*environment, '=') + 1;
    char name[16] = {0};
    memcpy(name, *environment, (size_t)(value - 1 - *environment));
    const char *present = variable_in(environ, name);
    if (!present || strcmp(present, value)) setenv(name, value, 1);
  }
  return 0;
}

/* glibc starts the shell for these two internally, with the process's own environment. */
static long prepare_shell(void) {
  long verdict = judge_program(AT_FDCWD, "/bin/sh", environ);
  if (verdict > 0) verdict = make_inputs_real(verdict, "/bin/sh") ?: verdict;
  return verdict < 0 ? to_libc(verdict)
                     : with_shim_environment(environ, verdict == BYPASS_NONE, adopt_own_variables, NULL);
}

EXPORT int system(const char *command) { return prepare_shell() ? -1 : NEXT(system)(command); }
EXPORT FILE *popen(const char *command, const char *mode) {
  return prepare_shell() ? NULL : NEXT(popen)(command, mode);
}
