/* The tests of Skua's own API, between the two ranks of a job. */
#ifndef UTILS_BENCH_NATIVE_H
#define UTILS_BENCH_NATIVE_H

#include "base/compiler.h"
#include "utils/bench/measure.h"
#include <err.h>
#include <skua.h>
#include <stdlib.h>

extern const struct test am_ping_pong, am_stream, tag_ping_pong, tag_stream;
extern const struct test put_ping_pong, put_stream, get_one, get_stream, atomic_one, atomic_stream;

/* One-sided tests use memory from skua_mem_register, not skua_mem_alloc. */
extern bool use_registered_memory;

/* Joins the job and starts the team, whose duration is set. Returns the transport's name. */
const char *native_start(struct team *team);
void native_finish(void);

/* For the tests. */
skua_epaddr *native_peer(void);
/* Gives the other rank's value, once both have called. */
uint64_t native_swap(uint64_t value);
void native_progress(void);

static inline void must(skua_err err)
{
    if (unlikely(err))
        errx(EXIT_FAILURE, "%s: %s", skua_strerror(err), skua_last_error());
}

#endif
