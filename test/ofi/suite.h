/* The provider, as a program of libfabric's sees it. Each test runs on each transport, with nodes
 * that live in one process and have a domain each. */
#ifndef TEST_OFI_SUITE_H
#define TEST_OFI_SUITE_H

#include "test/support/cases.h"
#include "test/support/pattern.h"
#include <pthread.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_tagged.h>
#include <stdlib.h>

#define VERSION FI_VERSION(1, 17)

enum { ADDRESS_SIZE = 64, LARGE = 3 * MIB + 5 };

/* One size for each way in which bytes may travel. */
static const size_t sizes[] = { 0, 1, 40, 700, 1024, 20000, 300001, LARGE };

#define assert_ok(call) assert_int_equal(call, 0)
#define assert_fails(call, code) assert_int_equal(call, -(code))

/* Makes a call that may say -FI_EAGAIN until it is accepted. */
#define START(call)                                   \
    for (ssize_t ret_; (ret_ = (call)); poll_all()) { \
        assert_fails(ret_, FI_EAGAIN);                \
    }

/* Zero is the default for every field. */
struct wishes {
    uint64_t caps, tx_flags, bind_flags;
    enum fi_progress progress;
    enum fi_cq_format format;
};

struct node {
    struct fi_info *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *av;
    struct fid_cq *cq;
    struct fid_cntr *cntr; /* Of sends, writes and reads. */
    struct fid_ep *ep;
    char name[ADDRESS_SIZE];
};

/* Each has the other at PEER. They close after the test. */
enum { PEER };
extern struct node *a, *b;
void open_pair(struct wishes wishes);

struct node *node_open(struct wishes wishes);
void node_close(struct node *node);
fi_addr_t introduce(struct node *to, const void *name);
/* A further endpoint in the node's domain, bound to its vector and queue but not enabled. */
struct fid_ep *endpoint_open(struct node *node, struct fi_info *info, uint64_t bind_flags);
/* Sets the variables that lead libfabric to this build. */
void select_provider(void);
/* Hints that name the provider. */
struct fi_info *hints_new(void);

void poll_all(void);
/* Returns once b has all that a has sent. Needs a pair with no entries waiting. */
void settle(void);

/* These poll every node until this one has an entry, and check it. */
struct fi_cq_tagged_entry expect_entry(struct node *node, void *context, uint64_t flags);
struct fi_cq_err_entry expect_error(struct node *node, void *context, int error);
void expect_silence(struct node *node);
void expect_count(struct fid_cntr *cntr, uint64_t count);

/* Buffers that are freed after the test. Each has a zero byte past its end. */
char *blank(size_t size);
char *stamped(size_t size, uint64_t stamp);
void assert_stamped(const char *bytes, size_t size, uint64_t stamp);

/* Runs a function in a thread, once its caller has probably fallen asleep. */
pthread_t soon(void (*run)(void));

#endif
