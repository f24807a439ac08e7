/* The parent of one host's ranks. It starts them, carries their words to and from the front, and
 * sees to it that none outlives the job. */
#ifndef MPSPAWN_SUPERVISOR_H
#define MPSPAWN_SUPERVISOR_H

#include "mpspawn/signals.h"

/* Kills the ranks at once if fd closes. Exits when no process of the job is left. */
[[noreturn]] void supervise_locally(int fd, const struct signals *signals);

/* The same at the far end of ssh, where standard input and output lead to the front. */
[[noreturn]] void supervise_remotely(void);

#endif
