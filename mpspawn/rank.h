/* Starting one rank. */
#ifndef MPSPAWN_RANK_H
#define MPSPAWN_RANK_H

#include "mpspawn/plan.h"

/* Returns 0 once the program runs. Otherwise explains, and returns a status for the job. spare_fd
 * is open on /dev/null and closes on exec; the rank finds pmi_fd under that number. */
int rank_start(const struct plan *plan, int rank, int pmi_fd, int spare_fd, pid_t *pid);

#endif
