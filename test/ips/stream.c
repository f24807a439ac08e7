/* Streams checked messages from some processes to one, which prints the rate in GB/s.
 * They meet through a file, in which the receiver leaves its address. */
#include "base/clock.h"
#include "base/compiler.h"
#include "test/support/pattern.h"
#include <err.h>
#include <getopt.h>
#include <limits.h>
#include <skua.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define USAGE                                                                                     \
    "usage: stream [-r SENDERS] [-n MESSAGES] [-s SIZE] [-c CHECK-EVERY] [-w SECONDS] [-u] [-e] " \
    "FILE"

enum { WINDOW = 64, MOST_SENDERS = 256 };

static size_t senders; /* 0 in a sender. */
static size_t messages = 200, size = 100001, check_every = 1;
static unsigned away; /* Seconds for which the receiver makes no call, once all are connected. */
static bool until_removed; /* It also stays away until the file has been removed. */
static bool by_epid;
static const char *file;
static skua_ep *ep;

static void must(skua_err err)
{
    if (err)
        errx(1, "%s: %s", skua_strerror(err), skua_last_error());
}

static void read_options(int argc, char **argv)
{
    for (int option; (option = getopt(argc, argv, "r:n:s:c:w:ue")) != -1;) {
        size_t number = optarg ? strtoul(optarg, nullptr, 10) : 0;
        if (option == 'r')
            senders = number;
        else if (option == 'n')
            messages = number;
        else if (option == 's')
            size = number;
        else if (option == 'c')
            check_every = number;
        else if (option == 'w')
            away = (unsigned)number;
        else if (option == 'u')
            until_removed = true;
        else if (option == 'e')
            by_epid = true;
        else
            errx(2, USAGE);
    }
    if (optind != argc - 1 || senders > MOST_SENDERS || !size || !check_every)
        errx(2, USAGE);
    file = argv[optind];
}

struct card {
    skua_addr addr;
    uint64_t epid;
};

static void publish(void)
{
    struct card card = { .epid = skua_ep_epid(ep) };
    skua_ep_address(ep, &card.addr);
    char draft[PATH_MAX];
    snprintf(draft, sizeof draft, "%s.draft", file);
    FILE *out = fopen(draft, "we");
    if (!out || fwrite(&card, sizeof card, 1, out) != 1 || fclose(out) || rename(draft, file))
        err(1, "%s", file);
}

static skua_epaddr *call(void)
{
    FILE *in = nullptr;
    for (int tries = 0; tries < 3000 && !(in = fopen(file, "re")); tries++)
        usleep(10000);
    struct card card;
    if (!in || fread(&card, sizeof card, 1, in) != 1)
        err(1, "%s", file);
    fclose(in);
    skua_epaddr *peer;
    must(by_epid ? skua_connect_epid(ep, card.epid, &peer) : skua_connect(ep, &card.addr, &peer));
    return peer;
}

static void send_all(char *buffer)
{
    skua_epaddr *peer = call();
    pattern_fill(buffer, size, skua_ep_epid(ep));
    must(skua_mq_send(&(skua_send){ .to = peer }));
    must(skua_mq_recv(ep, &(skua_recv){ .match.source = peer }, nullptr));
    puts("connected");
    fflush(stdout);
    skua_req requests[WINDOW];
    for (size_t i = 0; i < messages + WINDOW; i++) {
        skua_req *request = &requests[i % WINDOW];
        if (i >= WINDOW)
            must(skua_mq_wait(ep, request, SKUA_FOREVER));
        skua_send send = { .to = peer, .tag.low = i, .data = buffer, .length = size };
        if (i < messages)
            must(skua_mq_isend(&send, request));
    }
}

static void check(const skua_status *status, const char *buffer)
{
    size_t number = (uintptr_t)skua_epaddr_context(status->peer);
    skua_epaddr_set_context(status->peer, (void *)(number + 1));
    if (status->tag.low != number || status->length != size ||
        (number % check_every == 0 &&
         pattern_span(buffer, size, skua_epaddr_epid(status->peer)) != size))
        errx(1, "message %zu is wrong", number);
}

static void receive_all(char *buffers)
{
    publish();
    skua_status greetings[MOST_SENDERS];
    for (size_t i = 0; i < senders; i++)
        must(skua_mq_recv(ep, &(skua_recv){}, &greetings[i]));
    memset(buffers, 0, WINDOW * size);
    nsec_t start = clock_now();
    for (size_t i = 0; i < senders; i++)
        must(skua_mq_send(&(skua_send){ .to = greetings[i].peer }));
    sleep(away);
    while (until_removed && access(file, F_OK) == 0)
        usleep(10000);
    skua_req requests[WINDOW];
    size_t total = senders * messages;
    for (size_t i = 0; i < total + WINDOW; i++) {
        skua_req *request = &requests[i % WINDOW];
        char *buffer = buffers + i % WINDOW * size;
        if (i >= WINDOW) {
            must(skua_mq_wait(ep, request, SKUA_FOREVER));
            check(&request->status, buffer);
        }
        if (i < total)
            must(skua_mq_irecv(ep, &(skua_recv){ .buffer = buffer, .capacity = size }, request));
    }
    printf("%.3f\n", (double)(total * size) / (double)(clock_now() - start));
}

int main(int argc, char **argv)
{
    read_options(argc, argv);
    static const char key[SKUA_KEY_SIZE] = "a key for tests";
    skua_ep_opts opts = { .size = sizeof opts,
                          .devices = "verbs,udp",
                          .job_key = by_epid ? key : nullptr };
    must(skua_ep_open(&opts, &ep));
    char *buffers = malloc(WINDOW * size);
    if (!buffers)
        err(1, "malloc");
    (senders ? receive_all : send_all)(buffers);
    must(skua_ep_close(ep, SKUA_FOREVER));
    free(buffers);
    return 0;
}
