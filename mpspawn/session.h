/* The front's connection to one host: a child of ours that is its supervisor, or is ssh. */
#ifndef MPSPAWN_SESSION_H
#define MPSPAWN_SESSION_H

#include "mpspawn/referee.h"
#include "mpspawn/signals.h"
#include <poll.h>

struct session {
    struct referee *job;
    int host;
    bool open;
    pid_t pid;  /* 0 once reaped. */
    int status; /* Its wait status, from then on. */
    int error_fd;
    struct stream errors; /* What ssh and the login have to say. */
    nsec_t began, heard;
};

enum { SESSION_FDS = 2 };

/* A failure ends the job. The local host goes first, so as to inherit no other's connection. */
void session_open(struct session *session, struct referee *job, int host,
                  const struct signals *signals);

/* Fills in what to poll for, and returns when session_serve is due even if nothing comes. */
nsec_t session_watch(struct session *session, struct pollfd fds[SESSION_FDS]);
void session_serve(struct session *session, const struct pollfd fds[SESSION_FDS]);

/* Call it after SIGCHLD. */
void session_reap(struct session *session);

#endif
