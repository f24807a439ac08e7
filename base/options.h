#ifndef BASE_OPTIONS_H
#define BASE_OPTIONS_H

#include <skua.h>

/* Copies a struct that starts with its size, as the caller's header had it. given may be NULL. */
skua_err read_options(void *opts, size_t size, const void *given, const char *name);

#endif
