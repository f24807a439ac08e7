/* Draws the results through gnuplot. Any failure ends the program, with a message. */
#ifndef UTILS_BENCH_PLOT_H
#define UTILS_BENCH_PLOT_H

#include <jansson.h>
#include <stdio.h>
#include <sys/types.h>

struct plot {
    FILE *script;
    pid_t gnuplot; /* 0 if the script itself is wanted. */
};

/* Before measuring, so that a bad name or a missing gnuplot costs no run. */
struct plot plot_open(const char *path);

/* results is the array of the JSON report. */
void plot_finish(struct plot plot, const char *transport, json_t *results);

#endif
