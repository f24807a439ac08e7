#include "test/faults/duet.h"

enum { CALL_HANDLER = 1, SCORE_STAMP = 77, SCORE_BYTES = 2 * DUET_MOST };

/* Every endpoint has two of these, under keys 0 and 1. Puts write what is there already. */
struct stage {
    unsigned char score[SCORE_BYTES];
    uint64_t counts[MOST_VOICES + 1];
};

struct part {
    skua_req req;
    bool mortal;
    const void *expected; /* What bytes must hold at the end, or nullptr. */
    uint64_t stamp;       /* Or the pattern that they must hold, unless 0. */
    uint64_t count;
    size_t length;
    alignas(8) unsigned char bytes[];
};

_Atomic size_t parts_pending, parts_played;
static unsigned own_voice;
static uint64_t calls, counted[MOST_VOICES][2];
static struct stage registered, *stages[2];
static unsigned char score[SCORE_BYTES];

void mark_mortal(skua_epaddr *peer, unsigned voice)
{
    skua_epaddr_set_context(peer, (void *)(uintptr_t)voice);
}

unsigned mortal_voice(const skua_epaddr *peer)
{
    return (unsigned)(uintptr_t)skua_epaddr_context(peer);
}

static bool is_loss(skua_err err)
{
    return err == SKUA_ERR_PEER_DIED || err == SKUA_ERR_CLOSED || err == SKUA_ERR_UNREACHABLE;
}

static void part_end(struct part *part, skua_err err)
{
    if (!part->mortal || !is_loss(err))
        assert_ok(err);
    if (!err && part->expected)
        assert_true(memcmp(part->bytes, part->expected, part->length) == 0);
    if (!err && part->stamp)
        assert_int_equal(pattern_span(part->bytes, part->length, part->stamp), part->length);
    free(part);
    parts_played += !err;
    parts_pending--;
}

static void part_done(skua_req *req)
{
    part_end(container_of(req, struct part, req), req->status.error);
}

static struct part *part_new(const skua_epaddr *peer, size_t length)
{
    struct part *part = allocate(sizeof *part + length);
    part->mortal = mortal_voice(peer);
    part->length = length;
    parts_pending++;
    return part;
}

static void part_started(struct part *part, skua_err err)
{
    if (err)
        part_end(part, err);
}

static void play_letters(skua_epaddr *peer, uint64_t stamp, size_t length)
{
    struct part *in = part_new(peer, length), *out = part_new(peer, length);
    in->stamp = stamp;
    pattern_fill(out->bytes, length, stamp);
    skua_recv recv = { exactly(peer, tag_of(stamp)), in->bytes, length, .done = part_done };
    skua_send send = { peer, tag_of(stamp), out->bytes, length, .done = part_done };
    send.flags = stamp % 5 ? 0 : SKUA_MQ_SYNC;
    part_started(out, skua_mq_isend(&send, &out->req));
    part_started(in, skua_mq_irecv(me->ep, &recv, &in->req));
}

static void play_copy(skua_epaddr *peer, uint64_t stamp, size_t length, bool is_put)
{
    struct part *part = part_new(peer, length);
    size_t offset = pattern_word(stamp, 0) % DUET_MOST;
    if (is_put)
        memcpy(part->bytes, score + offset, length);
    part->expected = score + offset;
    skua_rma rma = { { peer, stamp % 2, offset }, part->bytes, length, .done = part_done };
    part_started(part, (is_put ? skua_iput : skua_iget)(&rma, &part->req));
}

/* Between immortals, each must fetch the number of those before it. */
static void play_atomic(skua_epaddr *peer, uint64_t stamp)
{
    struct part *part = part_new(peer, sizeof(uint64_t));
    size_t voice = min_size(own_voice, MOST_VOICES);
    for (unsigned other = 0; voice < MOST_VOICES && other < min_size(ranks, MOST_VOICES); other++) {
        if (memcmp(job->addrs[other].bytes + 56, &(uint64_t){ skua_epaddr_epid(peer) }, 8) == 0) {
            part->count = counted[other][stamp % 2]++;
            part->expected = &part->count;
        }
    }
    skua_remote at = { peer, stamp % 2, offsetof(struct stage, counts) + voice * sizeof(uint64_t) };
    part_started(part,
                 skua_iatomic(&(skua_atomic_op){ at, SKUA_UINT64, SKUA_OP_ADD, 1, &(uint64_t){ 1 },
                                                 nullptr, part->bytes, part_done },
                              &part->req));
}

static void play(skua_epaddr *peer, enum duet_kind kind, uint64_t stamp, size_t length)
{
    if (kind == DUET_LETTERS)
        play_letters(peer, stamp, length);
    else if (kind == DUET_ATOMICS)
        play_atomic(peer, stamp);
    else
        play_copy(peer, stamp, length, kind == DUET_PUTS);
}

static HANDLER(join_in)
{
    skua_epaddr *peer = skua_token_source(token);
    if (args[1] >> 40 >= MOST_VOICES)
        mark_mortal(peer, (unsigned)(args[1] >> 40));
    play(peer, (enum duet_kind)args[0], args[1], args[2]);
}

void duet_start(skua_epaddr *peer, enum duet_kind kind, size_t length)
{
    skua_ep_lock(me->ep);
    uint64_t args[] = { kind, (uint64_t)own_voice << 40 | ++calls, length };
    skua_err err =
        skua_am_request(peer, &(skua_am){ CALL_HANDLER, SKUA_AM_NO_REPLY, args, .nargs = 3 });
    if (!err)
        play(peer, kind, args[1], length);
    else
        assert_true(mortal_voice(peer) && is_loss(err));
    skua_ep_unlock(me->ep);
}

static bool few_pending(void *most)
{
    return parts_pending <= *(size_t *)most;
}

void duets_wait(size_t most)
{
    assert_ok(skua_wait(me->ep, few_pending, &most, SKUA_FOREVER));
}

void duets_compose(void)
{
    if (score[0])
        return;
    pattern_fill(score, sizeof score, SCORE_STAMP);
    memcpy(registered.score, score, sizeof score);
}

void duets_begin(unsigned voice)
{
    skua_mem_opts opts = { sizeof opts, SKUA_MEM_USE_KEY, .key = 0 };
    skua_mem *mem;
    own_voice = voice;
    duets_compose();
    skua_ep_lock(me->ep);
    assert_ok(skua_mem_register(me->ep, &registered, sizeof registered, &opts, &mem));
    stages[0] = &registered;
    opts.key = 1;
    assert_ok(skua_mem_alloc(me->ep, sizeof registered, &opts, &mem));
    stages[1] = memcpy(skua_mem_base(mem), score, sizeof score);
    skua_am_register(me->ep, CALL_HANDLER, join_in, nullptr);
    skua_ep_unlock(me->ep);
}

void duets_end(void)
{
    for (size_t i = 0; i < COUNT_OF(stages); i++)
        assert_true(memcmp(stages[i]->score, score, sizeof score) == 0);
}

void duets_play_all(void)
{
    skua_epaddr *peer = peer_at(!rank);
    for (enum duet_kind kind = 0; kind < DUET_KINDS; kind++) {
        EACH_TYPICAL_SIZE(size)
        duet_start(peer, kind, min_size(size, DUET_MOST));
        duets_wait(0);
    }
    /* The first brings in the peer's last calls, and the second tells that it has played them. */
    swap_letters(peer, 1);
    duets_wait(0);
    swap_letters(peer, 2);
    duets_end();
}
