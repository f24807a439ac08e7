/* Starting one rank. */
#ifndef MPSPAWN_RANK_H
#define MPSPAWN_RANK_H

#include "mpspawn/order.h"
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

/* What the ranks of a host have in common. */
struct cradle {
    const struct order *order;
    char **command;
    sigset_t signal_mask;
    struct rlimit file_limit;
    int spare_fd; /* Open on /dev/null; a rank finds its PMI socket under this number. */
};

enum { RANK_PMI = STDERR_FILENO + 1, RANK_FDS };

/* Takes on the order's environment, directory and umask. On failure it has called explain. */
bool cradle_prepare(struct cradle *cradle, struct order *order);

/* index counts the ranks of this host. fds are its standard descriptors, or -1 for the usual, and
 * its PMI socket. Returns 0 once the program runs; otherwise explains, and returns a status for
 * the job. */
int rank_start(const struct cradle *cradle, int index, const int fds[RANK_FDS], pid_t *pid);

#endif
