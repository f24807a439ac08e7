/* How the job ended. One failure sets off others, so only the earliest counts. */
#ifndef MPSPAWN_VERDICT_H
#define MPSPAWN_VERDICT_H

#include "base/clock.h"
#include "base/compiler.h"

struct verdict {
    nsec_t when; /* NEVER while all is well. */
    int status;
    int rank;          /* Or -1. */
    char reason[1024]; /* Follows the rank's name, if there is a rank. */
};

void blame(struct verdict *verdict, nsec_t when, int rank, int status, const char *format, ...)
    PRINTF(5, 6);

#endif
