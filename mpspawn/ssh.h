/* Starting a supervisor on another host. */
#ifndef MPSPAWN_SSH_H
#define MPSPAWN_SSH_H

#include "mpspawn/plan.h"
#include <signal.h>

/* ssh gets channel_fd as its input and output. Returns its pid, or explains and returns 0. */
pid_t ssh_start(const struct plan *plan, const struct host *host, int channel_fd, int error_fd,
                const sigset_t *signal_mask);

#endif
