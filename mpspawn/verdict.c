#include "mpspawn/verdict.h"

#include <stdarg.h>
#include <stdio.h>

void blame(struct verdict *verdict, nsec_t when, int rank, int status, const char *format, ...)
{
    if (when >= verdict->when)
        return;
    *verdict = (struct verdict){ .when = when, .status = status, .rank = rank };
    va_list args;
    va_start(args, format);
    vsnprintf(verdict->reason, sizeof verdict->reason, format, args);
    va_end(args);
}
