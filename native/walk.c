/* glibc's tree walkers call stat internally, so their results are corrected on the way out. */
#include <fts.h>
#include <ftw.h>

#include "shim.h"

typedef int visitor(const char *, const struct stat *, int, struct FTW *);

static __thread __attribute__((tls_model("initial-exec"))) visitor *current_visitor;

static bool is_in_state_folder(const char *path) { return strstr(path, "/" STATE_FOLDER_PREFIX); }

static int visit(const char *path, const struct stat *seen, int kind, struct FTW *position) {
  if (is_in_state_folder(path)) return 0;
  struct stat corrected = *seen;
  if (kind == FTW_F && correct_stat(&corrected)) kind = FTW_NS;
  visitor *program = current_visitor;
  int result = program(path, &corrected, kind, position);
  current_visitor = program; /* it may have walked another tree */
  return result;
}

EXPORT int nftw(const char *path, visitor *program, int descriptors, int flags) {
  current_visitor = program;
  return NEXT(nftw)(path, visit, descriptors, flags);
}
ALIAS(nftw64, nftw);

/* Its visitor takes one argument less, and ignores the last. */
EXPORT int ftw(const char *path, __ftw_func_t program, int descriptors) {
  current_visitor = (visitor *)(void (*)(void))program;
  return NEXT(ftw)(path, (__ftw_func_t)(void (*)(void))visit, descriptors);
}
ALIAS(ftw64, ftw);

static void correct_node(const FTS *tree, FTSENT *node) {
  if (node->fts_info != FTS_DEFAULT) return;
  struct stat own, *seen = node->fts_statp;
  if (tree->fts_options & FTS_NOSTAT && KERNEL(SYS_stat, node->fts_accpath, seen = &own)) return;
  long failure = correct_stat(seen);
  if (failure)
    node->fts_info = FTS_NS, node->fts_errno = (int)-failure;
  else if (S_ISREG(seen->st_mode))
    node->fts_info = FTS_F;
}

EXPORT FTSENT *fts_read(FTS *tree) {
  FTSENT *node;
  do node = NEXT(fts_read)(tree);
  while (node && is_in_state_folder(node->fts_path));
  if (node) correct_node(tree, node);
  return node;
}
ALIAS(fts64_read, fts_read);

EXPORT FTSENT *fts_children(FTS *tree, int options) {
  FTSENT *first = NEXT(fts_children)(tree, options);
  for (FTSENT *node = first; node; node = node->fts_link) correct_node(tree, node);
  return first;
}
ALIAS(fts64_children, fts_children);
