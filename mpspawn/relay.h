/* A supervisor's ends of its ranks' PMI sockets and standard streams. What comes out of them goes
 * into the channel. No call waits. */
#ifndef MPSPAWN_RELAY_H
#define MPSPAWN_RELAY_H

#include "job/pmi_wire.h"
#include "mpspawn/rank.h"

struct relay {
    struct channel *channel;
    int flags;                  /* Those of the order. */
    int pmi_fd, output_fd;      /* Readable when some rank has sent a request, or written. */
    int input_fd;               /* To rank 0, or -1. */
    struct queue input;         /* What has not fitted into input_fd yet. */
    struct pmi_stream *streams; /* By rank. */
};

/* These two explain when they return false. */
bool relay_open(struct relay *relay, struct channel *channel, int flags);
/* Gives the rank's ends, or -1, for the caller to close whatever the result. */
bool relay_connect(struct relay *relay, int rank, int fds[RANK_FDS]);

void relay_requests(struct relay *relay);
void relay_answer(struct relay *relay, int rank, const char *line);

/* Returns whether there was any. */
bool relay_output(struct relay *relay);

/* A length of 0 ends the input. */
void relay_add_input(struct relay *relay, const char *data, size_t length);
void relay_input(struct relay *relay);

#endif
