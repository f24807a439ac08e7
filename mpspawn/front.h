/* The process that the user sees. It starts no rank itself: each host has a supervisor for that,
 * which is thus still there to end the job when the front is killed. */
#ifndef MPSPAWN_FRONT_H
#define MPSPAWN_FRONT_H

#include "mpspawn/plan.h"

/* Runs the job and returns its exit status. */
int front_run(const struct plan *plan);

#endif
