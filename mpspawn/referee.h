/* Follows the whole job through what the supervisors report, and decides when it is over and why.
 * It reads and writes no descriptor. */
#ifndef MPSPAWN_REFEREE_H
#define MPSPAWN_REFEREE_H

#include "mpspawn/output.h"
#include "mpspawn/plan.h"
#include "mpspawn/pmi_server.h"

enum presence { HOST_AWAITED, HOST_PRESENT, HOST_DONE };

struct referee {
    const struct plan *plan;
    struct channel channels[MAX_HOSTS]; /* As in the placement. */
    enum presence presence[MAX_HOSTS];
    int hosts_awaited;
    struct pmi_server server;
    struct verdict verdict;
    struct output output;
    struct stream (*streams)[2]; /* Each rank's standard output and error. */
    struct stats stats;
    int running;
    int departed;    /* The first rank that has exited, or -1. */
    int stop_signal; /* What the ranks were told to stop with, or 0. */
    bool over;
    nsec_t over_since;
    bool input_wanted;
};

/* The referee starts as all zero. */
void referee_open(struct referee *job, const struct plan *plan);
/* Notes the counters and the verdict in the output. */
void referee_sum_up(struct referee *job);
void referee_close(struct referee *job);

/* Acts on what has been read from a host. False if that made no sense, which ends the job. */
bool referee_hear(struct referee *job, int host);

/* Sends a message to every supervisor that listens. */
void referee_tell(struct referee *job, enum message_kind kind, int value);
/* Signals every process of the job. Those on this host have had a signal from the keyboard. */
void referee_sweep(struct referee *job, int number, bool from_keyboard);

/* These end the job, for a reason that is no rank's. */
void referee_stop(struct referee *job, int status, const char *reason);
void referee_interrupt(struct referee *job, int number, bool from_keyboard);

#endif
