/* mpspawn has no signal handler: it blocks signals, and reads those it wants from a descriptor. */
#ifndef MPSPAWN_SIGNALS_H
#define MPSPAWN_SIGNALS_H

#include <signal.h>

struct signals {
    sigset_t watched;
    sigset_t before; /* The mask for our children. */
};

void signals_block(struct signals *signals);

/* Dies of a blocked signal, or stops until SIGCONT, as if it had not been blocked. */
void signals_suffer(int number);

#endif
