/* Tells how far a long run has come. It writes whole lines, which pass through any launcher. */
#ifndef UTILS_BENCH_PROGRESS_H
#define UTILS_BENCH_PROGRESS_H

#include "base/clock.h"
#include <stdio.h>

constexpr nsec_t PROGRESS_INTERVAL = 5 * SEC;

struct progress {
    size_t done, total;
    nsec_t start, last_told;
};

/* After each measurement. */
void progress_step(struct progress *progress, nsec_t now, FILE *out);

#endif
