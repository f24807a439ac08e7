/* Tells a supervisor that the network to the front has been cut, long before TCP gives up.
 *
 * Silence alone proves nothing, as the front may be stopped, or stuck on a file system. So the
 * kernel must also say that what sshd sends goes unacknowledged. */
#ifndef MPSPAWN_LIFELINE_H
#define MPSPAWN_LIFELINE_H

#include "base/clock.h"

/* All zero is one that never breaks. */
struct lifeline {
    unsigned long own_port, far_port; /* Of sshd's connection. */
    nsec_t whole_at;                  /* When it was last known to be. */
    bool heard;                       /* The front has spoken since the last check. */
};

/* Finds the connection of this login, if ssh made it. */
void lifeline_open(struct lifeline *line);

/* Call it several times within patience, each time with a message that the front will answer. */
bool lifeline_is_cut(struct lifeline *line, nsec_t patience);

#endif
