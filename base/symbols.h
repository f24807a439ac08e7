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
    const char *older_file;       /* Optional: another release, which would do too. */
    bool global;                  /* For plug-ins that expect to find its symbols. */
    const struct symbol *symbols; /* A nullptr name ends them. */
    bool loaded;
};

/* Loads it for good, once. Explains why if it cannot, and tries again at the next call. */
bool library_load(struct library *library);

#endif
