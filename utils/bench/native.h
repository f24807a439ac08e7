/* The tests of Skua's own API, between the two ranks of a job. */
#ifndef UTILS_BENCH_NATIVE_H
#define UTILS_BENCH_NATIVE_H

#include "utils/bench/measure.h"

extern const struct test am_ping_pong, am_stream, tag_ping_pong, tag_stream;

/* Joins the job and starts the team, whose duration is set. Returns the transport's name. */
const char *native_start(struct team *team);
void native_finish(void);

#endif
