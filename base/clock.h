/* Monotonic time, in nanoseconds. */
#ifndef BASE_CLOCK_H
#define BASE_CLOCK_H

#include <stdint.h>
#include <time.h>

typedef uint64_t nsec_t;

constexpr nsec_t USEC = 1000;
constexpr nsec_t MSEC = 1000 * USEC;
constexpr nsec_t SEC = 1000 * MSEC;
constexpr nsec_t NEVER = UINT64_MAX;

static inline nsec_t clock_read(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (nsec_t)now.tv_sec * SEC + (nsec_t)now.tv_nsec;
}

static inline nsec_t clock_now(void)
{
    return clock_read(CLOCK_MONOTONIC);
}

/* Several times as cheap, and moves only with the kernel's tick of 1 to 10 ms. */
static inline nsec_t clock_coarse(void)
{
    return clock_read(CLOCK_MONOTONIC_COARSE);
}

static inline nsec_t deadline_after(nsec_t now, nsec_t timeout)
{
    return timeout > NEVER - now ? NEVER : now + timeout;
}

static inline nsec_t earlier(nsec_t a, nsec_t b)
{
    return a < b ? a : b;
}

static inline nsec_t later(nsec_t a, nsec_t b)
{
    return a > b ? a : b;
}

static inline struct timespec to_timespec(nsec_t time)
{
    return (struct timespec){ .tv_sec = (time_t)(time / SEC), .tv_nsec = (long)(time % SEC) };
}

#endif
