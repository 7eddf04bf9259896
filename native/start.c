/* The start-up code would otherwise ask for the newest version of this, which glibc before 2.34 lacks. */
__asm__(".symver oldest_start_main, __libc_start_main@GLIBC_2.2.5");
int oldest_start_main(void *, int, char **, void *, void *, void *, void *);
int __wrap___libc_start_main(void *entry, int count, char **arguments, void *init, void *fini, void *loader_fini,
                             void *stack) {
  return oldest_start_main(entry, count, arguments, init, fini, loader_fini, stack);
}
