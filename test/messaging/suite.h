/* One suite over skua.h, run on each row of the table of transports in main.c.
 *
 * Every test runs in a process of its own, where a failed assertion aborts. So handlers, threads
 * and children may assert too, and a test that hangs or leaks fails alone. */
#ifndef TEST_MESSAGING_SUITE_H
#define TEST_MESSAGING_SUITE_H

#include "base/clock.h"
#include "base/compiler.h"
#include "test/support/random.h"
#include "test/support/unit.h"
#include <pthread.h>
#include <skua.h>
#include <stdatomic.h>

/* What a row offers, and a test may need. */
enum {
    ANY = 0,
    PEERS = 1 << 0,     /* It leads to other endpoints. */
    PROCESSES = 1 << 1, /* And to other processes. */
    ATTACH = 1 << 2,    /* It reads a peer's memory with process_vm_readv. */
    WHIMS = 1 << 3,     /* It is the rough transport, free to use all that it offers. */
    MAILBOX = 1 << 4,   /* A little can be left with a peer that has yet to poll. */
    ONCE = 1 << 5,      /* One row has this, for tests that no transport affects. */
    INSTANT = 1 << 7,   /* A small message needs no answer from the peer to be safe. */
    MUTE = 1 << 12,     /* Only silence tells that an endpoint has gone. */
    EMULATED = 1 << 13, /* It runs on a slow machine, so crowds are smaller. */
    LANES = 1 << 6,     /* One row has this, for tests of the shared memory itself. */
};

struct row {
    const char *name;
    const char *transport;
    const char *bulk; /* SKUA_BULK */
    unsigned offers;
};

extern const struct row *row;

struct test {
    const char *name;
    void (*run)(void);
    unsigned needs;
};

void suite_add(const struct test *test);

#define TEST(name, needs)                                         \
    static void name(void);                                       \
    [[gnu::constructor]] static void add_##name(void)             \
    {                                                             \
        static const struct test test = { #name, name, (needs) }; \
        suite_add(&test);                                         \
    }                                                             \
    static void name(void)

size_t count_descriptors(void);
size_t count_shared_mappings(void);
/* Runs body, closes its nodes, and checks that no descriptor or shared mapping is left. */
void run_checking_for_leaks(void (*body)(void));

/* Call first in a test that waits to learn of a peer that has gone without a word. */
void expect_a_silence(void);

/* Ends the test as skipped, from its first process or from a rank. */
enum { SKIPPED = 77 };
[[noreturn]] void skip_because(const char *reason);

#define assert_err(call, expected) check_err(call, expected, #call, __FILE__, __LINE__)
#define assert_ok(call) check_err(call, SKUA_OK, #call, __FILE__, __LINE__)
void check_err(skua_err got, skua_err expected, const char *call, const char *file, int line);

#define HANDLER(name)                                                                       \
    void name(skua_token *token UNUSED, const uint64_t *args UNUSED, unsigned nargs UNUSED, \
              const void *payload UNUSED, size_t length UNUSED, void *context UNUSED)

/* Zero-filled, and never nullptr. */
void *allocate(size_t size);

/* Long enough for a waiter to fall asleep, as a rule. No test may depend on that. */
constexpr nsec_t NAP = 20 * MSEC;
void nap(void);

pthread_t thread_start(void *(*run)(void *), void *arg);
void thread_join(pthread_t thread);

/* ---- Endpoints on the row's transport; those still open are closed after the test ---- */

struct node {
    skua_ep *ep;
    skua_addr addr;
    uint64_t epid;
    /* What on_error was told. */
    atomic_uint errors;
    skua_err last_error;
    skua_epaddr *last_error_peer;
    void (*on_error)(skua_epaddr *peer, skua_err err); /* Optional. */
    /* The harness's. */
    pthread_t server;
    atomic_bool served;
    atomic_uint echoes;
};

/* The harness's own handlers. */
enum { PING_HANDLER = 250, ECHO_HANDLER };

struct node *node_open(void);
struct node *node_open_keyed(const void *job_key);
skua_err node_close(struct node *node, uint64_t timeout);
void close_all_nodes(void);
skua_epaddr *dial(struct node *from, const struct node *to);

/* A thread waits on the node until told to stop, so that the test may make blocking calls. */
void serve(struct node *node);
void stop_serving(struct node *node);

/* Without PEERS, a and b are one node. */
struct pair {
    struct node *a, *b;
    skua_epaddr *to_b, *to_a;
};

struct pair pair_open(void);

static inline struct pair reversed(struct pair pair)
{
    return (struct pair){ pair.b, pair.a, pair.to_a, pair.to_b };
}

/* Polls each node of this process that is not being served. */
int poll_all(void);

#define POLL_UNTIL(condition) \
    while (!(condition))      \
    poll_all()

/* Returns when the peer has seen all that was sent to it so far, and nothing here moves. */
void settle(struct node *from, skua_epaddr *to);

/* Polls until the peer is lost, and on_error has been told. */
void expect_loss(struct node *node, skua_epaddr *peer, skua_err why);

/* Polls the node alone until it has nothing to do, and returns its armed descriptor. */
int fall_asleep(struct node *node);

/* The sum of the row's counters whose names contain part. */
uint64_t counter_sum(struct node *node, const char *part);

#endif
