/* Two ranks on one host, for a benchmark whose library has no launcher. Its arguments are
 * MILLISECONDS CPU CPU TEST:SIZE... */
#ifndef BENCH_PAIR_H
#define BENCH_PAIR_H

#include "utils/bench/measure.h"

enum { PAIR_MOST_BYTES = 256 };

/* Forks and binds the ranks, and returns this one's number. */
int pair_start(int argc, char **argv);

/* These two need no library. The first gives both ranks the value of rank 0. */
uint64_t pair_agree(uint64_t value);
void pair_swap(void *bytes, size_t size);

/* Prints the sample lines that bench/run describes. A test must leave nothing under way. */
void pair_measure(const struct test *tests, size_t count);

/* The exit status. */
int pair_end(void);

#endif
