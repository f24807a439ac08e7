/* What the user asked for. */
#ifndef MPSPAWN_PLAN_H
#define MPSPAWN_PLAN_H

#include "base/clock.h"
#include "mpspawn/placement.h"

/* Statuses of our own, as in env and timeout. */
enum {
    EXIT_TIMEOUT = 124,
    EXIT_LAUNCHER = 125,
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127,
    EXIT_SIGNAL_BASE = 128
};

enum { DEFAULT_SILENCE_TIMEOUT = 60 };

/* How long processes have to end by themselves, once the job is over. */
constexpr nsec_t GRACE = 3 * SEC;

struct plan {
    struct placement placement;
    bool hosts_named;
    char **command;
    char **variables;             /* Each NAME=VALUE of -x, then nullptr. */
    const char *directory;        /* Absolute, or nullptr if ranks only inherit ours. */
    const char *bind_to, *map_by; /* Names of units, or nullptr. */
    bool report_bindings, label, stats;
    int timeout, connect_timeout, silence_timeout; /* In seconds. A timeout of 0 is none. */
    char **ssh;
    const char *remote_mpspawn;
};

static inline struct timespec time_until(nsec_t deadline)
{
    return to_timespec(deadline - earlier(deadline, clock_now()));
}

/* Otherwise the ranks write to our own output, and see a terminal if it is one. */
static inline bool plan_relays_output(const struct plan *plan)
{
    return plan->hosts_named || plan->label || plan->stats;
}

#endif
