/* Usage: ofi-suite [TRANSPORTS [TESTS]], both shell patterns. */
#include "test/ofi/suite.h"

#include <fnmatch.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

enum { MAX_NODES = 4, PATIENCE_SECONDS = 60, NAP_MICROSECONDS = 20000 };

struct node *a, *b;
static struct node *nodes[MAX_NODES];
static struct buffer {
    struct buffer *next;
    alignas(16) char bytes[];
} *buffers;

/* ---- Nodes ---- */

struct fi_info *hints_new(void)
{
    struct fi_info *hints = fi_allocinfo();
    hints->fabric_attr->prov_name = strdup("skua");
    return hints;
}

struct fid_ep *endpoint_open(struct node *node, struct fi_info *info, uint64_t bind_flags)
{
    struct fid_ep *ep;
    assert_ok(fi_endpoint(node->domain, info, &ep, nullptr));
    assert_ok(fi_ep_bind(ep, &node->av->fid, 0));
    assert_ok(fi_ep_bind(ep, &node->cq->fid, FI_TRANSMIT | FI_RECV | bind_flags));
    return ep;
}

static struct node **place_of(const struct node *node)
{
    struct node **place = nodes;
    while (*place != node)
        assert_true(++place < nodes + MAX_NODES);
    return place;
}

struct node *node_open(struct wishes wishes)
{
    struct node *node = (struct node *)blank(sizeof *node);
    struct fi_info *hints = hints_new();
    hints->caps = wishes.caps;
    hints->tx_attr->op_flags = wishes.tx_flags;
    hints->domain_attr->data_progress = wishes.progress;
    assert_ok(fi_getinfo(VERSION, nullptr, nullptr, 0, hints, &node->info));
    fi_freeinfo(hints);

    struct fi_cq_attr cq = { .format = wishes.format ? wishes.format : FI_CQ_FORMAT_TAGGED,
                             .wait_obj = FI_WAIT_FD };
    assert_ok(fi_fabric(node->info->fabric_attr, &node->fabric, nullptr));
    assert_ok(fi_domain(node->fabric, node->info, &node->domain, nullptr));
    assert_ok(fi_av_open(node->domain, &(struct fi_av_attr){}, &node->av, nullptr));
    assert_ok(fi_cq_open(node->domain, &cq, &node->cq, nullptr));
    assert_ok(fi_cntr_open(node->domain, &(struct fi_cntr_attr){ .wait_obj = FI_WAIT_UNSPEC },
                           &node->cntr, nullptr));
    node->ep = endpoint_open(node, node->info, wishes.bind_flags);
    assert_ok(fi_ep_bind(node->ep, &node->cntr->fid, FI_SEND | FI_WRITE | FI_READ));
    assert_ok(fi_enable(node->ep));
    assert_ok(fi_getname(&node->ep->fid, node->name, &(size_t){ ADDRESS_SIZE }));
    return *place_of(nullptr) = node;
}

void node_close(struct node *node)
{
    *place_of(node) = nullptr;
    if (node->ep)
        assert_ok(fi_close(&node->ep->fid));
    assert_ok(fi_close(&node->cntr->fid));
    assert_ok(fi_close(&node->cq->fid));
    assert_ok(fi_close(&node->av->fid));
    assert_ok(fi_close(&node->domain->fid));
    assert_ok(fi_close(&node->fabric->fid));
    fi_freeinfo(node->info);
}

fi_addr_t introduce(struct node *to, const void *name)
{
    fi_addr_t index;
    assert_int_equal(fi_av_insert(to->av, name, 1, &index, 0, nullptr), 1);
    return index;
}

void open_pair(struct wishes wishes)
{
    a = node_open(wishes);
    b = node_open(wishes);
    assert_int_equal(introduce(a, b->name), PEER);
    assert_int_equal(introduce(b, a->name), PEER);
}

/* ---- Completions ---- */

void poll_all(void)
{
    for (size_t i = 0; i < MAX_NODES; i++)
        if (nodes[i])
            fi_cq_read(nodes[i]->cq, nullptr, 0);
}

void settle(void)
{
    const struct fi_msg_tagged mark = { .addr = PEER, .tag = UINT64_MAX - 1 };
    assert_ok(fi_trecvmsg(b->ep, &mark, FI_COMPLETION));
    START(fi_tinject(a->ep, nullptr, 0, PEER, mark.tag));
    expect_entry(b, nullptr, FI_TAGGED | FI_RECV);
}

struct fi_cq_tagged_entry expect_entry(struct node *node, void *context, uint64_t flags)
{
    struct fi_cq_tagged_entry entry;
    ssize_t ret;
    while ((ret = fi_cq_read(node->cq, &entry, 1)) == -FI_EAGAIN)
        poll_all();
    struct fi_cq_err_entry error = {};
    if (ret == -FI_EAVAIL && fi_cq_readerr(node->cq, &error, 0) == 1)
        fail_msg("an operation failed: %s", fi_strerror(error.err));
    assert_int_equal(ret, 1);
    assert_ptr_equal(entry.op_context, context);
    assert_int_equal(entry.flags, flags);
    return entry;
}

struct fi_cq_err_entry expect_error(struct node *node, void *context, int error)
{
    ssize_t ret;
    while ((ret = fi_cq_read(node->cq, &(struct fi_cq_tagged_entry){}, 1)) == -FI_EAGAIN)
        poll_all();
    assert_fails(ret, FI_EAVAIL);
    struct fi_cq_err_entry entry = {};
    assert_int_equal(fi_cq_readerr(node->cq, &entry, 0), 1);
    assert_ptr_equal(entry.op_context, context);
    assert_int_equal(entry.err, error);
    return entry;
}

void expect_silence(struct node *node)
{
    for (int i = 0; i < 100; i++)
        assert_fails(fi_cq_read(node->cq, &(struct fi_cq_tagged_entry){}, 1), FI_EAGAIN);
}

void expect_count(struct fid_cntr *cntr, uint64_t count)
{
    while (fi_cntr_read(cntr) < count)
        poll_all();
    assert_int_equal(fi_cntr_read(cntr), count);
}

/* ---- Buffers and threads ---- */

char *blank(size_t size)
{
    struct buffer *buffer = calloc(1, sizeof *buffer + size + 1);
    if (!buffer)
        abort();
    buffer->next = buffers;
    buffers = buffer;
    return buffer->bytes;
}

char *stamped(size_t size, uint64_t stamp)
{
    char *bytes = blank(size);
    pattern_fill(bytes, size, stamp);
    return bytes;
}

void assert_stamped(const char *bytes, size_t size, uint64_t stamp)
{
    assert_int_equal(pattern_span(bytes, size, stamp), size);
    assert_int_equal(bytes[size], 0);
}

static void *nap_and_run(void *run)
{
    usleep(NAP_MICROSECONDS);
    ((void (*)(void))run)();
    return nullptr;
}

pthread_t soon(void (*run)(void))
{
    pthread_t thread;
    assert_ok(pthread_create(&thread, nullptr, nap_and_run, (void *)run));
    return thread;
}

/* ---- Running ---- */

static int set_up(void **state UNUSED)
{
    alarm(PATIENCE_SECONDS);
    return 0;
}

static int tear_down(void **state UNUSED)
{
    for (size_t i = 0; i < MAX_NODES; i++)
        if (nodes[i])
            node_close(nodes[i]);
    for (struct buffer *next; buffers; buffers = next) {
        next = buffers->next;
        free(buffers);
    }
    return 0;
}

void select_provider(void)
{
    char self[PATH_MAX], path[2 * PATH_MAX];
    assert_non_null(realpath("/proc/self/exe", self));
    snprintf(path, sizeof path, "%s/../lib/libfabric", dirname(self));
    setenv("FI_PROVIDER_PATH", path, true);
    setenv("FI_PROVIDER", "skua", true);
}

int main(int argc, char **argv)
{
    static const char *const transports[] = { "shm", "udp" };
    select_provider();
    setenv("CMOCKA_TEST_ABORT", "1", true);
    setenv("SKUA_NET", "lo", true);
    cmocka_set_test_filter(argc > 2 ? argv[2] : "*");
    int failed = 0, ran = 0;
    for (size_t i = 0; i < COUNT_OF(transports); i++) {
        if (argc > 1 && fnmatch(argv[1], transports[i], 0) != 0)
            continue;
        char devices[32];
        snprintf(devices, sizeof devices, "self,%s", transports[i]);
        setenv("SKUA_DEVICES", devices, true);
        failed += cases_run(transports[i], set_up, tear_down);
        ran++;
    }
    return failed || !ran;
}
