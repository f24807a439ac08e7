/* Runs the quickest paths of the native API between two endpoints, for callgrind to count. */
#include "test/cost/count.h"

#include <err.h>
#include <skua.h>
#include <stdlib.h>

static skua_ep *sender, *receiver;
static skua_epaddr *to;
static uint64_t words[BURST];
static unsigned handled;

static void must(skua_err error)
{
    if (error)
        errx(EXIT_FAILURE, "%s", error == SKUA_AGAIN ? "refused" : skua_last_error());
}

static void on_message(UNUSED skua_token *token, UNUSED const uint64_t *args, UNUSED unsigned nargs,
                       UNUSED const void *payload, UNUSED size_t length, UNUSED void *context)
{
    handled++;
}

static void pass_active_messages(void)
{
    const skua_am am = { 0, SKUA_AM_NO_REPLY, .payload = words, .length = sizeof *words };
    COUNT_EACH("am-request", must(skua_am_request(to, &am)));
    handled = 0;
    COUNT("am-handle", while (handled < BURST) skua_poll(receiver));
}

static void pass_tagged_messages(void)
{
    static skua_req reqs[BURST];
    COUNT_EACH("tag-post",
               must(skua_mq_irecv(receiver, &(skua_recv){ .buffer = &words[i], sizeof *words },
                                  &reqs[i])));
    COUNT_EACH("tag-send", must(skua_mq_try_send(to, (skua_tag){}, words, sizeof *words)));
    COUNT("tag-match", while (!skua_mq_test(&reqs[BURST - 1])) skua_poll(receiver));
}

static void put_words(const skua_mem *mem)
{
    const skua_rma put = { { to, skua_mem_key(mem), 0 }, words, sizeof *words };
    COUNT_EACH("put", must(skua_put(&put)));
}

int main(void)
{
    const skua_ep_opts opts = { sizeof opts, "shm" };
    must(skua_ep_open(&opts, &sender));
    must(skua_ep_open(&opts, &receiver));
    skua_addr addr;
    skua_ep_address(receiver, &addr);
    must(skua_connect(sender, &addr, &to));
    skua_am_register(receiver, 0, on_message, nullptr);
    for (int round = 0; round < ROUNDS; round++) {
        pass_active_messages();
        skua_poll(sender);
        pass_tagged_messages();
        COUNT_EACH("idle-poll", skua_poll(receiver));
    }
    skua_mem *mem;
    must(skua_mem_alloc(receiver, sizeof words, nullptr, &mem));
    for (int round = 0; round < ROUNDS; round++)
        put_words(mem);
    must(skua_ep_close(sender, SKUA_FOREVER));
    must(skua_ep_close(receiver, SKUA_FOREVER));
    return EXIT_SUCCESS;
}
