#include "test/messaging/suite.h"

#include <poll.h>

enum { MAX_NODES = 256 };

static struct node nodes[MAX_NODES];
static size_t node_count;

void check_err(skua_err got, skua_err expected, const char *call, const char *file, int line)
{
    if (got == expected)
        return;
    print_error("%s gave \"%s\", not \"%s\"; the last error was \"%s\"\n", call, skua_strerror(got),
                skua_strerror(expected), skua_last_error());
    _fail(file, line);
}

void *allocate(size_t size)
{
    void *memory = calloc(1, max_size(size, 1));
    if (!memory)
        abort();
    return memory;
}

void nap(void)
{
    struct timespec time = to_timespec(NAP);
    nanosleep(&time, nullptr);
}

pthread_t thread_start(void *(*run)(void *), void *arg)
{
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, nullptr, run, arg), 0);
    return thread;
}

void thread_join(pthread_t thread)
{
    assert_int_equal(pthread_join(thread, nullptr), 0);
}

static void note_error(void *context, skua_epaddr *peer, skua_err err)
{
    struct node *node = context;
    assert_true(skua_last_error()[0]);
    node->last_error = err;
    node->last_error_peer = peer;
    node->errors++;
    if (node->on_error)
        node->on_error(peer, err);
}

static HANDLER(on_ping)
{
    skua_am_reply(token, &(skua_am){ .handler = ECHO_HANDLER });
}

static HANDLER(on_echo)
{
    struct node *node = context;
    node->echoes++;
}

struct node *node_open_keyed(const void *job_key)
{
    assert_true(node_count < MAX_NODES);
    struct node *node = &nodes[node_count++];
    skua_ep_opts opts = {
        .size = sizeof opts,
        .devices = row->transport,
        .job_key = job_key,
        .on_error = note_error,
        .context = node,
    };
    assert_ok(skua_ep_open(&opts, &node->ep));
    skua_ep_address(node->ep, &node->addr);
    node->epid = skua_ep_epid(node->ep);
    skua_am_register(node->ep, PING_HANDLER, on_ping, node);
    skua_am_register(node->ep, ECHO_HANDLER, on_echo, node);
    return node;
}

struct node *node_open(void)
{
    return node_open_keyed(nullptr);
}

skua_err node_close(struct node *node, uint64_t timeout)
{
    stop_serving(node);
    skua_ep *ep = node->ep;
    node->ep = nullptr;
    return skua_ep_close(ep, timeout);
}

void close_all_nodes(void)
{
    for (size_t i = 0; i < node_count; i++) {
        skua_err err = nodes[i].ep ? node_close(&nodes[i], 0) : SKUA_OK;
        if (err != SKUA_ERR_TIMEOUT)
            assert_ok(err);
    }
}

skua_epaddr *dial(struct node *from, const struct node *to)
{
    skua_epaddr *peer;
    assert_ok(skua_connect(from->ep, &to->addr, &peer));
    return peer;
}

static bool dismissed(void *arg)
{
    const struct node *node = arg;
    return !node->served;
}

static void *run_server(void *arg)
{
    struct node *node = arg;
    assert_ok(skua_wait(node->ep, dismissed, node, SKUA_FOREVER));
    return nullptr;
}

void serve(struct node *node)
{
    node->served = true;
    node->server = thread_start(run_server, node);
}

void stop_serving(struct node *node)
{
    if (!atomic_exchange(&node->served, false))
        return;
    skua_ep_wake(node->ep);
    thread_join(node->server);
}

struct pair pair_open(void)
{
    struct pair pair = { .a = node_open() };
    pair.b = row->offers & PEERS ? node_open() : pair.a;
    pair.to_b = dial(pair.a, pair.b);
    settle(pair.a, pair.to_b);
    pair.to_a = skua_epaddr_find(pair.b->ep, pair.a->epid);
    assert_non_null(pair.to_a);
    return pair;
}

int poll_all(void)
{
    int events = 0;
    for (size_t i = 0; i < node_count; i++)
        if (nodes[i].ep && !nodes[i].served)
            events += skua_poll(nodes[i].ep);
    return events;
}

void settle(struct node *from, skua_epaddr *to)
{
    unsigned echoes = from->echoes;
    assert_ok(skua_am_request(to, &(skua_am){ .handler = PING_HANDLER, .flags = SKUA_AM_NO_COPY }));
    POLL_UNTIL(from->echoes != echoes);
    while (poll_all())
        continue;
}

void expect_loss(struct node *node, skua_epaddr *peer, skua_err why)
{
    POLL_UNTIL(skua_epaddr_error(peer));
    assert_err(skua_epaddr_error(peer), why);
    POLL_UNTIL(node->errors);
    assert_err(node->last_error, why);
    assert_ptr_equal(node->last_error_peer, peer);
}

int fall_asleep(struct node *node)
{
    int fd;
    assert_ok(skua_ep_fd(node->ep, &fd));
    do
        skua_poll(node->ep);
    while (skua_ep_arm(node->ep) || poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, 0));
    return fd;
}

struct tally {
    const char *part;
    uint64_t sum;
};

static void add_counter(void *context, const char *transport, const char *name, uint64_t value)
{
    struct tally *tally = context;
    assert_string_equal(transport, row->transport);
    if (strstr(name, tally->part))
        tally->sum += value;
}

uint64_t counter_sum(struct node *node, const char *part)
{
    struct tally tally = { .part = part };
    skua_ep_counters(node->ep, add_counter, &tally);
    return tally.sum;
}
