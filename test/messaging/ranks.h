/* A job of several processes, each with one node. */
#ifndef TEST_MESSAGING_RANKS_H
#define TEST_MESSAGING_RANKS_H

#include "test/messaging/letter.h"

enum { MAX_RANKS = 300 };

/* Shared by the ranks of one test. */
struct job {
    pthread_barrier_t barrier;
    skua_addr addrs[MAX_RANKS];
};

extern struct job *job;
extern unsigned rank, ranks;
extern struct node *me;

/* Runs body in each of count processes. A rank may end by SIGKILL, which only tests send. */
void run_ranks(unsigned count, void (*body)(void));
/* Zeroed memory that children share. */
void *share(size_t size);

void barrier(void);
/* Opens me, and waits until every rank has. */
void join_job(void);
void leave_job(void);
skua_epaddr *peer_at(unsigned other);

void send_letter(skua_epaddr *to, struct letter letter);
void receive_letter(skua_epaddr *from, struct letter letter);
void swap_letters(skua_epaddr *peer, size_t size);

/* Makes a system call fail from now on, for this thread and those that it starts. */
void deny(unsigned system_call);

#endif
