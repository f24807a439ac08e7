/* The process that the user sees. It only passes signals to a second one, the supervisor, which is
 * thus still there to end the job when the first is killed. */
#ifndef MPSPAWN_FRONT_H
#define MPSPAWN_FRONT_H

#include "mpspawn/plan.h"

/* Runs the job and returns its exit status. */
int front_run(struct plan *plan);

#endif
