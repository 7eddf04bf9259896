/* dlsym(RTLD_NEXT) without dlsym, which locks and allocates: an allocator that calls a wrapper while it starts would
 * deadlock in it. This only reads the loader's tables, so any wrapper can look up its function at its first call. */
#include <elf.h>
#include <link.h>

#include "shim.h"

#pragma weak _r_debug /* so that libc stays our only dependency */

enum { VERSION_HIDDEN = 0x8000 };

static const struct link_map *own_map(void) {
  const struct link_map *map = _r_debug.r_map;
  while (map->l_ld != _DYNAMIC) map = map->l_next;
  return map;
}

const char *own_path(void) { return own_map()->l_name; }

static const void *table_of(const struct link_map *map, Elf64_Sxword tag) {
  for (const Elf64_Dyn *entry = map->l_ld; entry->d_tag != DT_NULL; entry++) {
    if (entry->d_tag != tag) continue;
    /* The loader relocates these entries in place, except in a read-only section such as the vDSO's. */
    return (const void *)(entry->d_un.d_ptr < map->l_addr ? map->l_addr + entry->d_un.d_ptr : entry->d_un.d_ptr);
  }
  return NULL;
}

/* The default version of `name` in one object, by its GNU hash table. */
static void *definition_in(const struct link_map *map, const char *name, uint32_t hash) {
  const struct {
    uint32_t bucket_count, first_symbol, bloom_words, bloom_shift;
    uint64_t bloom[];
  } *table = table_of(map, DT_GNU_HASH);
  if (!table || !table->bucket_count) return NULL;
  const Elf64_Sym *symbols = table_of(map, DT_SYMTAB);
  const Elf64_Half *versions = table_of(map, DT_VERSYM);
  const char *names = table_of(map, DT_STRTAB);
  const uint32_t *buckets = (const uint32_t *)(table->bloom + table->bloom_words);
  const uint32_t *chain = buckets + table->bucket_count;

  for (uint32_t index = buckets[hash % table->bucket_count]; index; index++) {
    const Elf64_Sym *symbol = symbols + index;
    const char *candidate = names + symbol->st_name;
    bool current = !versions || !(versions[index] & VERSION_HIDDEN);
    if (current && symbol->st_shndx != SHN_UNDEF && starts_with(candidate, name) && starts_with(name, candidate))
      return (void *)(map->l_addr + symbol->st_value);
    if (chain[index - table->first_symbol] & 1) break;
  }
  return NULL;
}

void *next_definition(const char *name) {
  uint32_t hash = 5381;
  for (const char *letter = name; *letter; letter++) hash = hash * 33 + (unsigned char)*letter;
  for (const struct link_map *map = own_map()->l_next; map; map = map->l_next) {
    void *found = definition_in(map, name, hash);
    if (found) return found;
  }
  return NULL;
}
