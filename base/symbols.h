/* Libraries that are loaded when first needed. */
#ifndef BASE_SYMBOLS_H
#define BASE_SYMBOLS_H

#include <stddef.h>

struct symbol {
    const char *name;
    void *pointer; /* To the function pointer that gets it. */
};

struct library {
    const char *file;
    const struct symbol *symbols; /* A nullptr name ends them. */
    bool loaded;
};

/* Loads it for good, once. Explains why if it cannot, and tries again at the next call. */
bool library_load(struct library *library);

#endif
