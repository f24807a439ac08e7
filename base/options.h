#ifndef BASE_OPTIONS_H
#define BASE_OPTIONS_H

#include <stddef.h>

/* Copies a struct that starts with its size, as the caller's header had it. given may be nullptr.
 * Explains what is wrong with it. */
bool read_options(void *opts, size_t size, const void *given, const char *name);

#endif
