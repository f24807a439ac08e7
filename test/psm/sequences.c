/* Usage: psm-sequences SEED STEPS
 * Two processes make seeded random PSM2 calls and print every result, so that two libraries can be
 * compared. They take turns, and let all traffic settle after each call. */
#include <err.h>
#include <inttypes.h>
#include <psm2.h>
#include <psm2_am.h>
#include <psm2_mq.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/compiler.h"
#include "test/support/pattern.h"
#include "test/support/random.h"

enum {
    SLOTS = 96,
    SIZE_BITS = 18,
    ALWAYS_EAGER = 16000, /* No threshold below this is chosen. */
    GUARD = 0xa5,
    /* Tag bits that no selector has. The original misreports the length of a message that is
     * truncated in a rendezvous, which it also uses for every message to oneself. */
    TAG_RENDEZVOUS = 1 << 30,
    TAG_STAMP_SHIFT = 8,
    TAG_STAMPS = 1 << 20,
};

enum kind { UNUSED_SLOT, SEND, RECEIVE, CANCELLED, CLAIMED };

static struct slot {
    enum kind kind;
    psm2_mq_req_t req;
    uint32_t size;
    unsigned char bytes[(1 << SIZE_BITS) + 1];
} slots[SLOTS];

static struct {
    psm2_uuid_t key;
    psm2_epid_t epids[2];
    sem_t arrived[2];
    bool moved[2][2];
} *meeting;

static int rank;
static struct rng rng;
static psm2_ep_t ep;
static psm2_mq_t mq;
static psm2_epaddr_t peers[2];
static uint32_t threshold = ALWAYS_EAGER;
static bool moved;

/* ---- Lockstep ---- */

static void poll_until_idle(void)
{
    for (int idle = 0; ep && idle < 4; idle++)
        while (psm2_poll(ep) == PSM2_OK)
            moved = true;
}

/* Waits for the other rank, which may need us to poll first. Returns whether either did anything.
 */
static bool meet(void)
{
    static unsigned round;
    bool *flags = meeting->moved[++round % 2];
    flags[rank] = moved;
    moved = false;
    sem_post(&meeting->arrived[rank]);
    for (;;) {
        struct timespec soon = to_timespec(clock_now() + 5 * MSEC);
        if (sem_clockwait(&meeting->arrived[!rank], CLOCK_MONOTONIC, &soon) == 0)
            return flags[0] || flags[1];
        poll_until_idle();
    }
}

static void settle(void)
{
    for (int quiet = 0; quiet < 3; quiet = meet() ? 0 : quiet + 1)
        poll_until_idle();
}

/* ---- Choosing and showing ---- */

static uint32_t below(size_t limit)
{
    return (uint32_t)rng_below(&rng, limit);
}

static int rank_of(psm2_epaddr_t peer)
{
    return peer == peers[0] ? 0 : peer == peers[1] ? 1 : peer ? -2 : -1;
}

static psm2_mq_tag_t random_tag(void)
{
    psm2_mq_tag_t tag = { .tag = { 0, 0, 0, 0xdead } };
    for (int word = 0; word < 3; word++)
        tag.tag[word] = below(word ? 2 : 3);
    return tag;
}

static psm2_mq_tag_t random_selector(void)
{
    static const uint32_t masks[] = { 0, 0, 1, 0xff, UINT32_MAX };
    psm2_mq_tag_t selector = { .tag = { 0, 0, 0, 0xbeef } };
    for (int word = 0; word < 3; word++)
        selector.tag[word] = masks[below(COUNT_OF(masks) - (word == 1))];
    return selector;
}

static uint64_t narrow(psm2_mq_tag_t tag)
{
    return tag.tag0 | (uint64_t)tag.tag1 << 32;
}

static psm2_epaddr_t random_source(void)
{
    return below(3) ? PSM2_MQ_ANY_ADDR : peers[below(4) ? !rank : rank];
}

static struct slot *random_slot(bool used)
{
    for (uint32_t i = 0, first = below(SLOTS); i < SLOTS; i++)
        if ((slots[(first + i) % SLOTS].kind != UNUSED_SLOT) == used)
            return &slots[(first + i) % SLOTS];
    return nullptr;
}

static psm2_mq_status2_t widen(psm2_mq_status_t status)
{
    return (psm2_mq_status2_t){
        .msg_tag = { .tag = { (uint32_t)status.msg_tag, (uint32_t)(status.msg_tag >> 32) } },
        .msg_length = status.msg_length,
        .nbytes = status.nbytes,
        .error_code = status.error_code,
        .context = status.context,
    };
}

static void show_message(const psm2_mq_status2_t *status)
{
    const psm2_mq_tag_t *tag = &status->msg_tag;
    printf(" peer %d tag %x.%x.%x error %d", rank_of(status->msg_peer), tag->tag0, tag->tag1,
           tag->tag2, status->error_code);
}

static void show_complete(const psm2_mq_status2_t *status)
{
    const struct slot *slot = status->context;
    printf(" slot %td", slot - slots);
    if (slot->kind == CANCELLED) {
        printf(" cancelled, error %d, nbytes %u", status->error_code, status->nbytes);
        return;
    }
    show_message(status);
    bool rendezvous = status->msg_tag.tag1 & TAG_RENDEZVOUS;
    if (!rendezvous || (slot->kind == RECEIVE && !status->error_code))
        printf(" length %u", status->msg_length);
    if (slot->kind == SEND)
        return;
    uint64_t stamp = status->msg_tag.tag1 >> TAG_STAMP_SHIFT;
    if (pattern_span(slot->bytes, status->nbytes, stamp) != status->nbytes ||
        slot->bytes[slot->size] != GUARD)
        errx(EXIT_FAILURE, "rank %d received wrong data", rank);
    printf(" nbytes %u", status->nbytes);
}

static void release(const psm2_mq_status2_t *status)
{
    show_complete(status);
    ((struct slot *)status->context)->kind = UNUSED_SLOT;
}

/* ---- The calls ---- */

static void send_message(void)
{
    struct slot *slot = random_slot(false);
    int to = below(6) ? !rank : rank;
    uint32_t size = below(8) ? (uint32_t)rng_size(&rng, SIZE_BITS) : threshold - 1 + below(3);
    uint32_t flags = to != rank && !below(6) ? PSM2_MQ_FLAG_SENDSYNC : 0;
    bool rendezvous = flags || size > threshold || to == rank;
    psm2_mq_tag_t tag = random_tag();
    tag.tag1 |= below(TAG_STAMPS) << TAG_STAMP_SHIFT | (rendezvous ? TAG_RENDEZVOUS : 0);
    pattern_fill(slot->bytes, size, tag.tag1 >> TAG_STAMP_SHIFT);

    /* A send to oneself blocks, as the original completes the other kind later than Skua does. */
    uint32_t way = to == rank ? below(2) : rendezvous ? 2 + below(3) : below(5);
    void *bytes = slot->bytes;
    psm2_error_t error =
        way == 0   ? psm2_mq_send(mq, peers[to], flags, narrow(tag), bytes, size)
        : way == 1 ? psm2_mq_send2(mq, peers[to], flags, &tag, bytes, size)
        : way == 2 ? psm2_mq_isend(mq, peers[to], flags, narrow(tag), bytes, size, slot, &slot->req)
        : way == 3 ? psm2_mq_isend2(mq, peers[to], flags, &tag, bytes, size, slot, &slot->req)
                   : psm2_mq_fp_msg(ep, mq, peers[to], &tag, nullptr, flags, bytes, size, slot,
                                    PSM2_MQ_ISEND_FP, &slot->req);
    slot->kind = way < 2 ? UNUSED_SLOT : SEND;
    printf("send %u of %u bytes to %d: %d", way, size, to, error);
}

static void prepare_receive(struct slot *slot)
{
    slot->kind = RECEIVE;
    slot->size = below(3) ? 1 << SIZE_BITS : (uint32_t)rng_size(&rng, SIZE_BITS);
    slot->bytes[slot->size] = GUARD;
}

static void post_receive(void)
{
    struct slot *slot = random_slot(false);
    prepare_receive(slot);
    psm2_mq_tag_t tag = random_tag(), selector = random_selector();
    if (!below(20))
        tag.tag0 = selector.tag0 = UINT32_MAX; /* It can only be cancelled. */
    psm2_epaddr_t from = random_source();
    uint32_t way = below(3), size = slot->size;
    void *bytes = slot->bytes;
    psm2_error_t error =
        way == 0
            ? psm2_mq_irecv(mq, narrow(tag), narrow(selector), 0, bytes, size, slot, &slot->req)
        : way == 1 ? psm2_mq_irecv2(mq, from, &tag, &selector, 0, bytes, size, slot, &slot->req)
                   : psm2_mq_fp_msg(ep, mq, from, &tag, &selector, 0, bytes, size, slot,
                                    PSM2_MQ_IRECV_FP, &slot->req);
    printf("receive %u in slot %td: %d", way, slot - slots, error);
}

static void probe(void)
{
    struct slot *slot = random_slot(false);
    psm2_mq_tag_t tag = random_tag(), selector = random_selector();
    psm2_epaddr_t from = random_source();
    psm2_mq_status_t status = {};
    psm2_mq_status2_t wide;
    uint32_t way = below(4);
    psm2_error_t error =
        way == 0   ? psm2_mq_iprobe(mq, narrow(tag), narrow(selector), &status)
        : way == 1 ? psm2_mq_iprobe2(mq, from, &tag, &selector, &wide)
        : way == 2 ? psm2_mq_improbe(mq, narrow(tag), narrow(selector), &slot->req, &status)
                   : psm2_mq_improbe2(mq, from, &tag, &selector, &slot->req, &wide);
    printf("probe %u: %d", way, error);
    if (error)
        return;
    wide = way % 2 ? wide : widen(status);
    show_message(&wide);
    printf(" length %u nbytes %u", wide.msg_length, wide.nbytes);
    if (way >= 2)
        slot->kind = CLAIMED;
}

static void test_one(void)
{
    struct slot *slot = random_slot(true);
    if (!slot)
        return;
    if (slot->kind == CLAIMED) {
        prepare_receive(slot);
        printf("imrecv: %d", psm2_mq_imrecv(mq, 0, slot->bytes, slot->size, slot, &slot->req));
        return;
    }
    psm2_mq_status_t status = {};
    psm2_mq_status2_t wide;
    uint32_t way = below(2);
    psm2_error_t error = way ? psm2_mq_test2(&slot->req, &wide) : psm2_mq_test(&slot->req, &status);
    printf("test %u of slot %td: %d, handle %d", way, slot - slots, error, slot->req != nullptr);
    if (!error)
        release(way ? &wide : (psm2_mq_status2_t[]){ widen(status) });
}

static void cancel(void)
{
    struct slot *slot = random_slot(true);
    if (!slot || slot->kind == CLAIMED)
        return;
    psm2_error_t error = psm2_mq_cancel(&slot->req);
    printf("cancel slot %td: %d", slot - slots, error);
    if (!error)
        slot->kind = CANCELLED;
}

static void peek_and_wait(void)
{
    psm2_mq_req_t req;
    psm2_mq_status_t status = {};
    psm2_mq_status2_t wide;
    uint32_t way = below(2);
    psm2_error_t error = way ? psm2_mq_ipeek2(mq, &req, &wide) : psm2_mq_ipeek(mq, &req, &status);
    printf("peek %u: %d, handle %d", way, error, req != nullptr);
    if (error)
        return;
    show_complete(way ? &wide : (psm2_mq_status2_t[]){ widen(status) });
    if (!below(4))
        return;
    printf(", wait: %d", way ? psm2_mq_wait(&req, &status) : psm2_mq_wait2(&req, &wide));
    release(way ? (psm2_mq_status2_t[]){ widen(status) } : &wide);
}

static int release_dequeued(struct psm2_mq_req_user *req, void *array, int index)
{
    printf(" [%d]", index);
    release(&(psm2_mq_status2_t){ req->peer, req->tag, req->send_msglen, req->recv_msglen,
                                  (psm2_error_t)req->error_code, req->context });
    return array ? (int)below(4) - 1 : 0;
}

static void dequeue(void)
{
    int count = (int)below(4);
    if (count) {
        psm2_error_t error = psm2_mq_ipeek_dequeue_multi(mq, slots, release_dequeued, &count);
        printf(" dequeue: %d, count %d", error, count);
        return;
    }
    psm2_mq_req_t req;
    psm2_error_t error = psm2_mq_ipeek_dequeue(mq, &req);
    printf("dequeue one: %d", error);
    if (!error) {
        release_dequeued((struct psm2_mq_req_user *)req, nullptr, 0);
        printf(", free: %d", psm2_mq_req_free(mq, req));
    }
}

static void note_completion(void *context)
{
    ++*(int *)context;
}

/* Argument 0 is the payload's stamp, and if odd asks for the message back at handler 0. */
static int on_active(psm2_am_token_t token, psm2_amarg_t *args, int nargs, void *payload,
                     uint32_t length, void *context)
{
    psm2_epaddr_t from;
    psm2_error_t error = psm2_am_get_source(token, &from);
    printf("\nhandler %td: %d, from %d, %u bytes, %zu right, args", (struct slot *)context - slots,
           error, rank_of(from), length, pattern_span(payload, length, args[0].u32w0));
    for (int i = 0; i < nargs; i++)
        printf(" %" PRIx64, args[i].u64);
    if (context != slots && args[0].u32w0 % 2) {
        int completions = 0;
        error = psm2_am_reply_short(token, 0, args, nargs, payload, length, 0, note_completion,
                                    &completions);
        printf(", reply: %d, completions %d", error, completions);
    }
    return 0;
}

static void send_active(void)
{
    static unsigned char payload[8128];
    psm2_amarg_t args[10] = {};
    int nargs = 1 + (int)below(COUNT_OF(args)), completions = 0;
    for (int i = 0; i < nargs; i++)
        args[i].u64 = rng_bits(&rng);
    size_t length = min_size(rng_size(&rng, 14), sizeof payload);
    pattern_fill(payload, length, args[0].u32w0);
    int flags = (int)below(args[0].u32w0 % 2 ? 2 : 4);
    psm2_error_t error = psm2_am_request_short(peers[!rank], 1 + below(3), args, nargs, payload,
                                               length, flags, note_completion, &completions);
    printf("request: %d, completions %d", error, completions);
}

static void use_options(void)
{
    static const int names[] = { 0x102, 0x302, 0x401, 0x402, 0x403, 0x999 };
    int name = names[below(COUNT_OF(names))];
    psm2_component_t component = name == 0x102   ? PSM2_COMPONENT_CORE
                                 : name == 0x302 ? PSM2_COMPONENT_MQ
                                                 : PSM2_COMPONENT_AM;
    const void *object = name == 0x302 ? (void *)mq : peers[!rank];
    uint64_t value = 0, size = name == 0x102 && !below(4) ? 2 : 8;
    if (name == 0x302) {
        threshold = ALWAYS_EAGER + below(100000);
        printf("set: %d, ", psm2_setopt(component, object, name, &threshold, sizeof threshold));
    } else if (name == 0x102) {
        psm2_epaddr_setctxt(peers[!rank], (void *)(uintptr_t)below(1000));
        printf("context %p, ", psm2_epaddr_getctxt(peers[!rank]));
    }
    psm2_error_t error = psm2_getopt(component, object, name, &value, &size);
    printf("option %x: %d, value %" PRIu64 ", size %" PRIu64, name, error, value, size);
}

static void ask(void)
{
    psm2_epconn_t conn = {};
    psm2_epid_t epid = below(4) ? meeting->epids[below(2)] : 0x1234, back = 0;
    psm2_error_t error =
        below(2) ? psm2_ep_epid_lookup(epid, &conn) : psm2_ep_epid_lookup2(ep, epid, &conn);
    printf("lookup: %d, peer %d, %d %d", error, rank_of(conn.addr), conn.ep == ep, conn.mq == mq);
    error = psm2_epaddr_to_epid(conn.addr, &back);
    printf(", epid: %d %d", error, back == epid);

    psm2_mq_stats_t stats;
    psm2_mq_get_stats(mq, &stats);
    uint32_t config = 0;
    psm2_info_query_arg_t args[] = { { .mq = mq }, { .epaddr = peers[below(2)] } };
    error = psm2_info_query(PSM2_INFO_QUERY_CONFIG, &config, 1 + below(2), args);
    printf(", sent by shm %" PRIu64 ", config: %d %u", stats.tx_shm_num, error, config);
}

/* ---- The run ---- */

static void must(psm2_error_t error, const char *call)
{
    if (error)
        errx(EXIT_FAILURE, "%s: %s", call, psm2_error_get_string(error));
}

static void start(void)
{
    int major = PSM2_VERNO_MAJOR, minor = PSM2_VERNO_MINOR, indices[4];
    must(psm2_init(&major, &minor), "init");
    if (rank == 0)
        psm2_uuid_generate(meeting->key);
    meet();
    must(psm2_ep_open(meeting->key, nullptr, &ep, &meeting->epids[rank]), "open");
    struct psm2_optkey option = { PSM2_MQ_RNDV_SHM_SZ, &threshold };
    must(psm2_mq_init(ep, 0, &option, 1, &mq), "mq_init");
    psm2_am_handler_2_fn_t handlers[] = { on_active, on_active, on_active, on_active };
    void *contexts[] = { slots, slots + 1, slots + 2, slots + 3 };
    must(psm2_am_register_handlers_2(ep, handlers, 4, contexts, indices), "register");
    printf("version %d.%d, handlers %d to %d", major, minor, indices[0], indices[3]);
    meet();

    /* One message each way, after which nothing waits for a connection. */
    psm2_error_t errors[2];
    psm2_mq_req_t req;
    must(psm2_ep_connect(ep, 2, meeting->epids, nullptr, errors, peers, 0), "connect");
    must(psm2_mq_irecv(mq, 0, 0, 0, nullptr, 0, nullptr, &req), "irecv");
    must(psm2_mq_send(mq, peers[!rank], 0, 0, nullptr, 0), "send");
    must(psm2_mq_wait(&req, nullptr), "wait");
    settle();
}

/* When every slot is in use. The other rank's receives free those that hold sends. */
static void make_room(void)
{
    static void (*const calls[])(void) = { cancel, test_one, peek_and_wait, dequeue };
    calls[below(COUNT_OF(calls))]();
}

/* Sends and receives take turns at being the more common, so that each queue grows deep. */
static void take_step(unsigned long step)
{
    static void (*const calls[])(void) = {
        send_message,  send_message, post_receive, post_receive, probe,       test_one, test_one,
        peek_and_wait, dequeue,      cancel,       send_active,  use_options, ask,
    };
    printf("\n%lu ", step);
    if (!random_slot(false))
        make_room();
    else if (below(4))
        calls[below(COUNT_OF(calls))]();
    else
        (step / 1000 % 2 ? post_receive : send_message)();
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(EXIT_FAILURE, "usage: psm-sequences SEED STEPS");
    meeting =
        mmap(nullptr, sizeof *meeting, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (meeting == MAP_FAILED || sem_init(&meeting->arrived[0], 1, 0) ||
        sem_init(&meeting->arrived[1], 1, 0) || (rank = fork()) < 0)
        err(EXIT_FAILURE, "cannot start the second rank");
    rank = rank == 0;
    if (rank == 1)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    rng = rng_make(2 * (unsigned)strtoul(argv[1], nullptr, 0) + (unsigned)rank);
    static char trace[64 * MIB];
    setvbuf(stdout, trace, _IOFBF, sizeof trace);

    start();
    for (unsigned long step = 0, steps = strtoul(argv[2], nullptr, 0); step < steps; step++) {
        if (step % 2 == (unsigned long)rank)
            take_step(step);
        moved = true;
        settle();
    }
    printf("\nclose: %d", psm2_ep_close(ep, PSM2_EP_CLOSE_FORCE, 0));
    printf(", finalize: %d\n", psm2_finalize());
    /* Rank 1 prints first, as it exits. */
    int status = 0;
    return rank == 0 && (wait(&status) < 0 || status) ? EXIT_FAILURE : EXIT_SUCCESS;
}
