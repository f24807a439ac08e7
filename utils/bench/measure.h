/* Times one test at one size, checks its data, and measures the floor around it.
 * Every rank makes the same calls. Any failure ends the program, with a message. */
#ifndef UTILS_BENCH_MEASURE_H
#define UTILS_BENCH_MEASURE_H

#include "base/clock.h"
#include "utils/bench/floor.h"
#include "utils/bench/load.h"

enum { DEFAULT_MILLISECONDS = 30, MAX_MILLISECONDS = 3600000 };

/* The ranks of a benchmark. Ranks 0 and 1 are on one host. */
struct team {
    int rank, ranks;
    /* Gives every rank the value of rank 0, once all have called. */
    uint64_t (*agree)(uint64_t value);
    void (*progress)(void);
    nsec_t duration; /* Of one measurement. */
    struct floor floor;
    uint64_t serial;
};

/* In nanoseconds, and valid on rank 0. */
struct sample {
    double time;  /* For each message, or collective call. */
    double floor; /* The same with no library, or 0 if the test has no floor. */
    double line_before, line_after;
};

/* Call once, with the fields up to duration set, and perhaps the floor's memory and side. */
void team_start(struct team *team);

/* The nanoseconds that a cache line takes to cross between ranks 0 and 1. */
double team_line(struct team *team);

struct sample measure(struct team *team, const struct test *test, size_t size);

/* Reads a whole number, which may end in k, M or G for powers of 1000, or Ki, Mi or Gi for powers
 * of 1024. Returns false if it is malformed or above max. */
bool parse_number(const char *text, size_t max, size_t *number);

#endif
