#include "mpspawn/verdict.h"

#include <err.h>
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

int verdict_report(const struct verdict *verdict, const char *program)
{
    if (verdict->when == NEVER)
        return 0;
    if (verdict->rank < 0)
        warnx("%s", verdict->reason);
    else
        warnx("rank %d (%s) %s", verdict->rank, program, verdict->reason);
    return verdict->status;
}
