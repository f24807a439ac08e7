/* Finds the valid word that is nearest to a mistyped one. */
#ifndef BASE_NEAREST_H
#define BASE_NEAREST_H

#include <stddef.h>

/* Set typed, and zero the rest. */
struct nearest {
    const char *typed;
    const char *best;
    size_t distance;
};

/* Returns whether word is the one that was typed, but for case. */
bool nearest_consider(struct nearest *nearest, const char *word);

#endif
