/* What the front and the supervisor of one host say to each other, over a socket or through ssh.
 *
 * The supervisor begins with a line that names its version. Messages follow: kind, rank, value and
 * length as big-endian 32-bit words, then that many bytes and a NUL. No call waits. */
#ifndef MPSPAWN_CHANNEL_H
#define MPSPAWN_CHANNEL_H

#include "mpspawn/memory.h"
#include <skua.h>

enum message_kind {
    /* The order, from the front. */
    MESSAGE_ARGUMENT,  /* The next word of the command. */
    MESSAGE_VARIABLE,  /* NAME=VALUE */
    MESSAGE_DIRECTORY, /* Where ranks start. */
    MESSAGE_UMASK,     /* value */
    MESSAGE_PATIENCE,  /* The network may be silent for value seconds. */
    MESSAGE_BIND_TO,   /* The name of a unit. */
    MESSAGE_MAP_BY,    /* Likewise. */
    MESSAGE_RANK,      /* rank runs on this host. */
    MESSAGE_START,     /* The order is whole: the job has rank ranks, and value has its flags. */

    /* From the front, while the job runs. */
    MESSAGE_ANSWER, /* A PMI line for rank. */
    MESSAGE_INPUT,  /* Bytes for rank 0, or none for the end. */
    MESSAGE_HOLD,   /* value: whether output must wait. */
    MESSAGE_SIGNAL, /* value, for the ranks alone. */
    MESSAGE_SWEEP,  /* The signal value, for all that descends from the ranks too. */
    MESSAGE_STOP,   /* The job is over. value: whether its ranks ended it by exiting. */

    /* From a supervisor. */
    MESSAGE_REQUEST,      /* The words of a PMI line from rank. */
    MESSAGE_HUNG_UP,      /* rank closed its PMI socket. */
    MESSAGE_OUTPUT,       /* Bytes that rank wrote to descriptor value, or none for the end. */
    MESSAGE_BOUND,        /* Where rank runs, in words. */
    MESSAGE_EXITED,       /* value is the wait status of rank. */
    MESSAGE_RANK_FAULT,   /* Why the job must end with status value, after the name of rank. */
    MESSAGE_HOST_FAULT,   /* The same, when no rank is to blame. */
    MESSAGE_INPUT_WANTED, /* Rank 0 has room for one more MESSAGE_INPUT. */
    MESSAGE_ALIVE,        /* The front sends it back; see lifeline.h. */
    MESSAGE_DONE,         /* No process is left, and all output has been sent. */

    MESSAGE_KINDS
};

struct message {
    enum message_kind kind;
    int rank, value;
    const char *data; /* In a message that was received, a NUL follows. */
    size_t length;
};

/* Set the descriptors, which do not block, and zero the rest. */
struct channel {
    int in_fd, out_fd;
    struct queue input, output;
};

void channel_free(struct channel *channel);

void channel_greet(struct channel *channel);
void channel_send(struct channel *channel, struct message message);
void channel_send_text(struct channel *channel, struct message message, const char *text);
/* Writes what it can. If nobody reads any more, it drops the rest. */
void channel_flush(struct channel *channel);

/* Reads once. SKUA_AGAIN: nothing came. SKUA_ERR_CLOSED: nothing will. */
skua_err channel_fill(struct channel *channel);

/* These take from what was read. SKUA_AGAIN: it is not all there. SKUA_ERR_PROTOCOL is explained.
 * What a login script printed before the greeting is dropped. */
skua_err channel_take_greeting(struct channel *channel);
/* The data lasts until the next channel_fill. */
skua_err channel_take(struct channel *channel, struct message *message);

#endif
