#include "mpspawn/store.h"

#include "mpspawn/memory.h"
#include <search.h>
#include <stdlib.h>
#include <string.h>

/* An entry is the key, a NUL and the value, so it compares as its key. */
static int compare(const void *a, const void *b)
{
    return strcmp(a, b);
}

static char *find(const struct store *store, const char *key)
{
    char **node = tfind(key, &store->root, compare);
    return node ? *node : nullptr;
}

void store_put(struct store *store, const char *key, const char *value)
{
    store_remove(store, key);
    must(tsearch(format_text("%s%c%s", key, '\0', value), &store->root, compare));
}

const char *store_get(const struct store *store, const char *key)
{
    const char *entry = find(store, key);
    return entry ? entry + strlen(entry) + 1 : nullptr;
}

bool store_remove(struct store *store, const char *key)
{
    char *entry = find(store, key);
    if (!entry)
        return false;
    tdelete(key, &store->root, compare);
    free(entry);
    return true;
}

void store_clear(struct store *store)
{
    tdestroy(store->root, free);
    store->root = nullptr;
}
