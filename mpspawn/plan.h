/* What the user asked for, and what each rank inherits from the user. */
#ifndef MPSPAWN_PLAN_H
#define MPSPAWN_PLAN_H

#include "mpspawn/binding.h"
#include <signal.h>
#include <sys/resource.h>

enum { MAX_RANKS = 4096 };

/* Statuses of our own, as in env and timeout. */
enum { EXIT_LAUNCHER = 125, EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127, EXIT_SIGNAL_BASE = 128 };

struct plan {
    int size;
    char **command;
    struct binding binding;
    sigset_t signal_mask;
    struct rlimit file_limit;
};

#endif
