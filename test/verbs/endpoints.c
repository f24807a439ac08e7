/* Endpoints with both verbs and UDP in one process, on the ports that SKUA_NET names. */
#include "base/compiler.h"
#include "test/support/pattern.h"
#include "test/support/unit.h"

#include <skua.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SIZE = 300001 };

static char out[SIZE], in[SIZE];

static skua_ep *open_on(const char *devices)
{
    skua_ep *ep;
    assert_int_equal(skua_ep_open(&(skua_ep_opts){ sizeof(skua_ep_opts), .devices = devices }, &ep),
                     SKUA_OK);
    return ep;
}

static skua_epaddr *call(skua_ep *from, const skua_ep *to)
{
    skua_addr addr;
    skua_epaddr *peer;
    skua_ep_address(to, &addr);
    assert_int_equal(skua_connect(from, &addr, &peer), SKUA_OK);
    return peer;
}

static void finish(skua_ep *ep, skua_req *request, skua_ep *other)
{
    skua_err err;
    while ((err = skua_mq_wait(ep, request, 0)) == SKUA_ERR_TIMEOUT)
        skua_poll(other);
    assert_int_equal(err, SKUA_OK);
}

static void send_to(skua_epaddr *peer, skua_req *send, size_t size)
{
    assert_int_equal(skua_mq_isend(&(skua_send){ .to = peer, .data = out, .length = size }, send),
                     SKUA_OK);
}

static void receive_from(skua_ep *ep, skua_ep *sender, skua_req *send, size_t size)
{
    skua_req receive;
    memset(in, 0, size);
    assert_int_equal(skua_mq_irecv(ep, &(skua_recv){ .buffer = in, .capacity = size }, &receive),
                     SKUA_OK);
    finish(ep, &receive, sender);
    finish(sender, send, ep);
    assert_int_equal(pattern_span(in, size, 1), size);
}

/* Each prefers another transport, and they poll in a different order each time. */
static void calls_that_cross_on_two_transports_join(UNUSED void **state)
{
    for (unsigned turns = 0; turns < 16; turns++) {
        skua_ep *a = open_on("verbs,udp"), *b = open_on("udp,verbs");
        skua_epaddr *to_b = call(a, b), *to_a = call(b, a);
        skua_req from_a, from_b;
        send_to(to_b, &from_a, 100);
        send_to(to_a, &from_b, SIZE);
        for (unsigned bit = 0; bit < 4; bit++)
            skua_poll(turns >> bit & 1 ? a : b);
        receive_from(b, a, &from_a, 100);
        receive_from(a, b, &from_b, SIZE);
        assert_string_equal(skua_epaddr_transport(to_a), skua_epaddr_transport(to_b));
        skua_ep_close(a, 0);
        skua_ep_close(b, 0);
    }
}

/* The child lives on, so that the parent writes to pages that it may still share. */
static void traffic_goes_on_after_a_fork(UNUSED void **state)
{
    skua_ep *a = open_on("verbs"), *b = open_on("verbs");
    skua_epaddr *to_b = call(a, b);
    for (size_t i = 0; i < 6; i++) {
        size_t size = i % 2 ? SIZE : 3000;
        skua_req send;
        int ends[2], status;
        send_to(to_b, &send, size);
        assert_int_equal(pipe(ends), 0);
        pid_t child = fork();
        if (child == 0) {
            close(ends[1]);
            _exit((int)read(ends[0], &status, 1));
        }
        receive_from(b, a, &send, size);
        close(ends[0]);
        close(ends[1]);
        assert_int_equal(waitpid(child, &status, 0), child);
        assert_int_equal(status, 0);
    }
    skua_ep_close(a, 0);
    skua_ep_close(b, 0);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(calls_that_cross_on_two_transports_join),
                                        cmocka_unit_test(traffic_goes_on_after_a_fork) };
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    pattern_fill(out, SIZE, 1);
    alarm(60);
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
