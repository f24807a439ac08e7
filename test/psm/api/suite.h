/* The drop-ins' calls, one by one. Each test has a process of its own, in which a and b are two
 * PSM2 endpoints, and a has connected to b. */
#ifndef TEST_PSM_API_SUITE_H
#define TEST_PSM_API_SUITE_H

#include "base/clock.h"
#include "base/compiler.h"
#include "test/support/pattern.h"
#include "test/support/unit.h"
#include <psm2_am.h>
#include <psm2_mq.h>
#include <stdlib.h>
#include <sys/types.h>

enum { LARGE = 3 * MIB + 1, SKIPPED = 77 };

struct side {
    psm2_ep_t ep;
    psm2_mq_t mq;
    psm2_epid_t epid;
};

extern struct side a, b;
extern psm2_epaddr_t a_to_b;
extern psm2_uuid_t job_key;
/* LARGE bytes each. out starts as the pattern of stamp 1. */
extern unsigned char *out, *in;

void add_test(const char *name, void (*run)(void));

#define TEST(name)                                    \
    static void name(void);                           \
    [[gnu::constructor]] static void add_##name(void) \
    {                                                 \
        add_test(#name, name);                        \
    }                                                 \
    static void name(void)

#define ok(call) assert_int_equal(call, 0)
#define gives(error, call) assert_int_equal(call, error)

void start_library(void);
struct side open_side(void);
psm2_epaddr_t connect_to(struct side from, psm2_epid_t epid);
void poll_both(void);
/* Polls a and b until the request is complete. */
psm2_mq_status2_t complete(psm2_mq_req_t req);
/* With the tag as context. */
psm2_mq_req_t start_send(struct side from, psm2_epaddr_t to, uint64_t tag, uint32_t length);
psm2_mq_req_t start_receive(struct side side, uint64_t tag, uint32_t length);
/* Sends from a to b, and checks what arrives. */
void transfer(uint32_t length);

/* Runs body in a new process, whose b is a new endpoint and whose a is not open. Returns once that
 * b has taken a message from our a. */
pid_t spawn_peer(void (*body)(void), psm2_epaddr_t *peer);
int exit_status_of(pid_t child);

/* An error handler that keeps what it is told, and lets the error stand. */
psm2_error_t note_error(psm2_ep_t ep, psm2_error_t error, const char *cause,
                        psm2_error_token_t token);
extern struct noted {
    int count;
    psm2_ep_t ep;
    char cause[PSM2_ERRSTRING_MAXLEN];
} noted;

#endif
