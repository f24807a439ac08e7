/* The parent of the ranks: starts them, serves them, and decides when the job is over. */
#ifndef MPSPAWN_SUPERVISOR_H
#define MPSPAWN_SUPERVISOR_H

#include "mpspawn/plan.h"

struct relayed_signal {
    int number;
    int ranks_have_it; /* It came from the keyboard, and so to the whole process group. */
};

/* Reads relayed signals from front_fd, and kills the job if that closes. Returns the job's exit
 * status, when no process of it is left. */
int supervise(const struct plan *plan, int front_fd);

#endif
