/* A map from strings to strings. It starts as all zero. */
#ifndef MPSPAWN_STORE_H
#define MPSPAWN_STORE_H

struct store {
    void *root;
};

/* Copies both strings, and replaces an earlier value. */
void store_put(struct store *store, const char *key, const char *value);

/* nullptr if there is no such key. */
const char *store_get(const struct store *store, const char *key);

/* False if there was no such key. */
bool store_remove(struct store *store, const char *key);

void store_clear(struct store *store);

#endif
