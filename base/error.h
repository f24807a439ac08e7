/* Whoever finds an error explains it, once; callers only pass the code up. */
#ifndef BASE_ERROR_H
#define BASE_ERROR_H

#include "base/compiler.h"

/* Sets this thread's explanation. The format may use %m, and explanation() as an argument. */
COLD void explain(const char *format, ...) PRINTF(1, 2);
const char *explanation(void);

/* As in: return fail(SKUA_ERR_SYSTEM, "cannot open %s: %m", path); */
#define fail(code, ...) (explain(__VA_ARGS__), (code))

/* Writes one line to stderr. Not a cancellation point. */
COLD void log_line(const char *format, ...) PRINTF(1, 2);

#endif
