#include "test/fuzz/parties.h"

#include "psm/endpoint.h"
#include "test/support/random.h"
#include <stdlib.h>
#include <string.h>

enum { LARGEST = 512 * KIB, HANDLERS = 2, TAGS = 4 };

struct operation {
    skua_req req;
    struct list link;
    char *buffer;
};

bool tampered;
static size_t unfinished;

/* All data is the start of this. */
static const char *pattern(void)
{
    static uint64_t words[LARGEST / sizeof(uint64_t)];
    if (!words[0]) {
        struct rng rng = rng_make(0);
        for (size_t i = 0; i < COUNT_OF(words); i++)
            words[i] = rng_bits(&rng);
    }
    return (const char *)words;
}

static void check_data(const void *data, size_t size)
{
    touch(data, size);
    require(tampered || memcmp(data, pattern(), size) == 0);
}

static struct operation *begin(size_t size, bool filled)
{
    struct operation *operation = allocate(sizeof *operation);
    operation->buffer = allocate(size);
    if (filled)
        memcpy(operation->buffer, pattern(), size);
    list_init(&operation->link);
    unfinished++;
    return operation;
}

static void finish(void *context, skua_err err)
{
    struct operation *operation = context;
    require(tampered || err != SKUA_ERR_PROTOCOL);
    list_remove(&operation->link);
    free(operation->buffer);
    free(operation);
    unfinished--;
}

static void finish_if_refused(struct operation *operation, skua_err err)
{
    if (err)
        finish(operation, err);
}

static void sent(skua_req *req)
{
    finish(req, req->status.error);
}

static void received(skua_req *req)
{
    require(req->status.received <= req->status.length);
    check_data(container_of(req, struct operation, req)->buffer, req->status.received);
    finish(req, req->status.error);
}

static size_t pack(void *data, size_t offset, void *out, size_t size)
{
    memcpy(out, (char *)data + offset, size);
    return size;
}

static void unpack(void *buffer, size_t offset, const void *in, size_t size)
{
    memcpy((char *)buffer + offset, in, size);
}

skua_epaddr *party_peer(const struct party *party)
{
    return skua_epaddr_find(party->ep, skua_ep_epid(party->other->ep));
}

/* ---- Tagged messages ---- */

static void send_tagged(UNUSED struct party *party, skua_epaddr *peer)
{
    unsigned how = take_byte();
    size_t length = take_size();
    struct operation *operation = begin(length, true);
    const skua_send send = { .to = peer,
                             .tag.low = how % TAGS,
                             .data = operation->buffer,
                             .length = length,
                             .flags = how >> 2 & (SKUA_MQ_SYNC | SKUA_MQ_EAGER),
                             .pack = how & 0x10 ? pack : nullptr,
                             .done = sent };
    finish_if_refused(operation, skua_mq_isend(&send, &operation->req));
}

static skua_match match_of(unsigned how, skua_epaddr *peer)
{
    return (skua_match){ how & 0x20 ? peer : nullptr, { .low = how % TAGS }, { .low = how >> 6 } };
}

static void receive(struct party *party, skua_epaddr *peer)
{
    unsigned how = take_byte();
    size_t capacity = take_size();
    struct operation *operation = begin(capacity, false);
    const skua_recv recv = { match_of(how, peer), operation->buffer, capacity,
                             how & 0x10 ? unpack : nullptr, received };
    skua_message *claimed = party->claimed;
    party->claimed = nullptr;
    list_append(&party->receives, &operation->link);
    finish_if_refused(operation,
                      claimed ? skua_mq_irecv_claimed(party->ep, claimed, &recv, &operation->req)
                              : skua_mq_irecv(party->ep, &recv, &operation->req));
}

static void claim(struct party *party, skua_epaddr *peer)
{
    const skua_match match = match_of(take_byte(), peer);
    skua_mq_claim(party->ep, &match, nullptr, &party->claimed);
}

static void cancel(struct party *party, UNUSED skua_epaddr *peer)
{
    if (!list_empty(&party->receives))
        skua_mq_cancel(party->ep, &container_of(party->receives.next, struct operation, link)->req);
}

/* ---- Active messages ---- */

static void echo(skua_token *token, const uint64_t *args, unsigned nargs, const void *payload,
                 size_t length, UNUSED void *context)
{
    require(nargs <= SKUA_AM_MAX_ARGS);
    check_data(args, nargs * sizeof *args);
    check_data(payload, length);
    skua_am_reply(token,
                  &(skua_am){ .args = args, .nargs = nargs, .payload = payload, .length = length });
}

static void send_active(UNUSED struct party *party, skua_epaddr *peer)
{
    unsigned how = take_byte();
    size_t length = take_size();
    struct operation *operation = begin(length, true);
    const skua_am am = { .handler = how % HANDLERS,
                         .flags = how >> 1 & (SKUA_AM_NO_REPLY | SKUA_AM_NO_COPY),
                         .args = (const uint64_t *)pattern(),
                         .nargs = (how >> 3) % (SKUA_AM_MAX_ARGS + 1),
                         .payload = operation->buffer,
                         .length = length,
                         .done = finish,
                         .context = operation };
    finish_if_refused(operation, skua_am_request(peer, &am));
}

/* ---- One-sided operations. They change what they reach, so only their bounds are checked. ---- */

static void drop_region(struct party *party, unsigned key)
{
    skua_mem_free(party->regions[key]);
    free(party->registered[key]);
    party->regions[key] = party->registered[key] = nullptr;
}

static void replace_region(struct party *party, UNUSED skua_epaddr *peer)
{
    unsigned how = take_byte(), key = how % KEYS;
    size_t size = take_size();
    const skua_mem_opts opts = { sizeof opts, take_byte() % 32 | SKUA_MEM_USE_KEY, .key = key };
    drop_region(party, key);
    if (how & 0x80) {
        skua_mem_alloc(party->ep, size, &opts, &party->regions[key]);
    } else if (size) {
        party->registered[key] = allocate(size);
        skua_mem_register(party->ep, party->registered[key], size, &opts, &party->regions[key]);
    }
}

static skua_remote take_place(skua_epaddr *peer)
{
    unsigned key = take_below(KEYS);
    return (skua_remote){ peer, key, take_size() };
}

static void copy(UNUSED struct party *party, skua_epaddr *peer)
{
    unsigned how = take_byte();
    skua_rma rma = { .at = take_place(peer), .blocks = 1 + how % 4, .done = sent };
    rma.length = take_size() / rma.blocks;
    rma.local_stride = (ptrdiff_t)rma.length;
    rma.remote_stride = (int8_t)take_byte() * (how & 4 ? KIB : 1);
    skua_signal signal = { how % KEYS, 8UL * take_byte(), SKUA_OP_ADD, 1 };
    rma.signal = how & 8 ? &signal : nullptr;
    struct operation *operation = begin(rma.length * rma.blocks, true);
    rma.local = operation->buffer;
    finish_if_refused(operation, (how & 0x10 ? skua_iget : skua_iput)(&rma, &operation->req));
}

static void apply(UNUSED struct party *party, skua_epaddr *peer)
{
    static const uint8_t widths[] = { 1, 1, 2, 2, 4, 4, 8, 8, 4, 8 };
    unsigned how = take_byte();
    skua_atomic_op atomic = { .at = take_place(peer), .op = how % 16, .done = sent };
    atomic.type = take_below(COUNT_OF(widths));
    atomic.count = how & 0x10 ? take_size() / 64 : 1;
    atomic.operand = atomic.compare = pattern();
    struct operation *operation = begin(atomic.count * widths[atomic.type], false);
    atomic.fetched = how & 0x20 ? operation->buffer : nullptr;
    finish_if_refused(operation, skua_iatomic(&atomic, &operation->req));
}

/* With no request, and so perhaps with no answer. */
static void put_and_forget(UNUSED struct party *party, skua_epaddr *peer)
{
    skua_remote at = take_place(peer);
    skua_iput(&(skua_rma){ .at = at, .local = (void *)pattern(), .length = take_size() }, nullptr);
}

/* ---- The rest ---- */

static void stand_in_for_helper(struct party *party, UNUSED skua_epaddr *peer)
{
    progress_while_away(party->ep, true);
}

static void dial(const struct party *party, skua_epaddr **peer)
{
    skua_addr addr;
    skua_ep_address(party->other->ep, &addr);
    skua_connect(party->ep, &addr, peer);
}

static void hang_up(struct party *party, skua_epaddr *peer)
{
    if (take_byte() % 2)
        skua_disconnect(peer, 0);
    else
        dial(party, &peer);
}

static void doze(struct party *party, UNUSED skua_epaddr *peer)
{
    skua_ep_arm(party->ep);
}

static void look(struct party *party, UNUSED skua_epaddr *peer)
{
    unsigned how = take_byte();
    let_time_pass(USEC << how % 16);
    poll_thoroughly(party->ep);
    for (unsigned rounds = how / 16; rounds--;) {
        skua_poll(party->other->ep);
        skua_poll(party->ep);
    }
}

static void act(struct party *party)
{
    static void (*const acts[])(struct party *, skua_epaddr *) = {
        look,
        send_tagged,
        receive,
        send_active,
        claim,
        cancel,
        hang_up,
        doze,
        replace_region,
        copy,
        apply,
        put_and_forget,
        stand_in_for_helper,
    };
    /* With the lock held no call waits. */
    skua_ep_lock(party->ep);
    skua_epaddr *peer = party_peer(party);
    if (!peer)
        dial(party, &peer);
    unsigned choice = take_below(COUNT_OF(acts));
    if (peer)
        require(tampered || skua_epaddr_error(peer) != SKUA_ERR_PROTOCOL);
    acts[peer ? choice : 0](party, peer);
    skua_ep_unlock(party->ep);
}

void parties_play(const char *device, void (*tamper)(const struct party *party))
{
    static const char *const ways[] = { "SKUA_BULK=auto", "SKUA_BULK=stream", "SKUA_BULK=direct" };
    struct party parties[2];
    tampered = false;
    for (size_t i = 0; i < COUNT_OF(parties); i++) {
        parties[i] = (struct party){ .ep = open_endpoint(device, ways[take_below(COUNT_OF(ways))]),
                                     .other = &parties[!i] };
        list_init(&parties[i].receives);
        skua_am_register(parties[i].ep, 0, echo, nullptr);
        replace_region(&parties[i], nullptr);
    }
    /* Epids are random, and their order settles crossed connects. */
    unsigned lower = skua_ep_epid(parties[1].ep) < skua_ep_epid(parties[0].ep);
    while (script_left()) {
        unsigned step = take_byte() ^ lower;
        if (step / 2 % 4 == 3)
            tamper(&parties[step % 2]);
        else
            act(&parties[step % 2]);
    }
    for (size_t i = 0; i < COUNT_OF(parties); i++) {
        skua_ep_close(parties[i].ep, 0);
        for (unsigned key = 0; key < KEYS; key++)
            free(parties[i].registered[key]);
    }
    require(unfinished == 0);
}
