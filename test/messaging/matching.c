/* The matched queue: which receive gets which message. */
#include "test/messaging/letter.h"

TEST(match_keeps_order_across_sizes_and_wildcards, ANY)
{
    enum { COUNT = 3 * COUNT_OF(typical_sizes) };
    struct pair pair = pair_open();
    const skua_match matches[] = { exactly(pair.to_a, tag_of(5)), any_tag(nullptr),
                                   exactly(nullptr, tag_of(5)), any_tag(pair.to_a) };
    for (size_t early = 0; early <= COUNT; early += COUNT / 3) {
        struct letter letters[COUNT];
        struct op *sends[COUNT], *recvs[COUNT];
        for (size_t i = 0; i < early; i++)
            recvs[i] = post_recv(pair.b, matches[i % COUNT_OF(matches)], 400000);
        for (size_t i = 0; i < COUNT; i++) {
            size_t size = typical_sizes[i * 5 % COUNT_OF(typical_sizes)];
            letters[i] = (struct letter){ tag_of(5), size, i, .flags = i % 4 ? 0 : SKUA_MQ_SYNC };
            sends[i] = post_send(pair.to_b, letters[i]);
        }
        settle(pair.a, pair.to_b);
        for (size_t i = early; i < COUNT; i++)
            recvs[i] = post_recv(pair.b, matches[i % COUNT_OF(matches)], 400000);
        for (size_t i = 0; i < COUNT; i++) {
            expect_letter(recvs[i], pair.to_a, letters[i]);
            assert_ok(finish(sends[i]));
        }
    }
}

static skua_tag tag_bit(unsigned bit)
{
    return bit < 64 ? (skua_tag){ .low = UINT64_C(1) << bit }
                    : (skua_tag){ .high = UINT32_C(1) << (bit - 64) };
}

TEST(match_looks_at_each_of_96_bits, ANY)
{
    struct pair pair = pair_open();
    for (unsigned bit = 0; bit < 96; bit++) {
        struct letter letter = { .tag = tag_bit(bit), .length = bit, .stamp = bit };
        skua_tag others = { ~letter.tag.low, ~letter.tag.high };
        struct op *wrong = post_recv(pair.b, (skua_match){ nullptr, others, letter.tag }, bit);
        struct op *right = post_recv(pair.b, (skua_match){ nullptr, tag_of(0), others }, bit);
        assert_ok(finish(post_send(pair.to_b, letter)));
        expect_letter(right, pair.to_a, letter);
        assert_true(skua_mq_cancel(pair.b->ep, wrong->req));
        assert_err(finish(wrong), SKUA_ERR_CANCELLED);
    }
}

TEST(probe_describes_and_claim_takes, ANY)
{
    struct pair pair = pair_open();
    skua_ep *ep = pair.b->ep;
    EACH_TYPICAL_SIZE (size) {
        struct letter first = numbered(1, size), second = numbered(2, size);
        struct op *sends[] = { post_send(pair.to_b, first), post_send(pair.to_b, second) };
        settle(pair.a, pair.to_b);
        skua_status status;
        struct slot slot = { .match = any_tag(nullptr), .capacity = size };
        for (int i = 0; i < 2; i++) {
            assert_ok(skua_mq_probe(ep, &slot.match, &status));
            assert_describes(&status, pair.to_a, first);
        }
        assert_ok(skua_mq_claim(ep, &slot.match, &status, &slot.claimed));
        assert_describes(&status, pair.to_a, first);
        expect_letter(post_recv(pair.b, slot.match, size), pair.to_a, second);

        skua_message *none;
        assert_err(skua_mq_claim(ep, &slot.match, nullptr, &none), SKUA_AGAIN);
        slot.match = exactly(nullptr, tag_of(99));
        slot.capacity = size_at % 2 ? size : 0;
        expect_letter(post_slot(pair.b, slot), pair.to_a, first);
        assert_ok(finish(sends[0]));
        assert_ok(finish(sends[1]));
    }
}

TEST(probe_and_test_do_not_poll, PEERS)
{
    struct pair pair = pair_open();
    skua_req req;
    assert_ok(
        skua_mq_irecv(pair.b->ep, &(skua_recv){ .match = exactly(nullptr, tag_of(1)) }, &req));
    for (uint64_t tag = 1; tag <= 2; tag++)
        assert_ok(finish(await(post_send(pair.to_b, numbered(tag, 0)))));
    for (int i = 0; i < 100; i++) {
        assert_err(skua_mq_probe(pair.b->ep, &(skua_match){}, nullptr), SKUA_AGAIN);
        assert_false(skua_mq_test(&req));
    }
    POLL_UNTIL(skua_mq_test(&req));
}

TEST(cancel_leaves_all_but_an_unmatched_receive, ANY)
{
    struct pair pair = pair_open();
    struct letter letter = numbered(1, LARGE);
    skua_req req;
    assert_ok(skua_mq_irecv(pair.b->ep, &(skua_recv){}, &req));
    assert_true(skua_mq_cancel(pair.b->ep, &req));
    assert_true(skua_mq_test(&req));
    assert_err(req.status.error, SKUA_ERR_CANCELLED);
    assert_false(skua_mq_cancel(pair.b->ep, &req));

    letter.flags = SKUA_MQ_SYNC;
    letter.pack_step = 5000;
    struct op *send = post_send(pair.to_b, letter);
    assert_false(skua_mq_cancel(pair.a->ep, send->req));
    settle(pair.a, pair.to_b);
    struct op *recv = post_recv_of(pair.b, nullptr, letter);
    assert_true(recv->done || !skua_mq_cancel(pair.b->ep, recv->req));
    expect_letter(recv, pair.to_a, letter);
    assert_ok(finish(send));
}

/* ---- Random histories, against two plain arrays ---- */

enum { SENDERS = 3, MAX_DEPTH = 1500, MAX_MASKS = 40 };

struct history {
    unsigned steps;
    size_t depth;      /* The queues grow to about this, and drain again. */
    unsigned tag_bits; /* How many bits differ between tags. */
    unsigned masks;    /* How many are in use. */
};

/* A message that waits has a letter; a receive that waits has a match. */
struct entry {
    skua_epaddr *source;
    struct letter letter;
    skua_match match;
    struct op *op;
};

struct queue {
    struct entry entries[MAX_DEPTH];
    size_t count;
};

struct model {
    struct rng rng;
    struct history history;
    struct pair pairs[SENDERS];
    struct node *receiver;
    unsigned senders;
    skua_tag base, bits[16], masks[MAX_MASKS];
    uint64_t stamp;
    struct queue messages, receives;
};

static bool fits(const skua_match *match, const struct entry *message)
{
    skua_tag tag = message->letter.tag;
    return (!match->source || match->source == message->source) &&
           (tag.low & match->mask.low) == (match->tag.low & match->mask.low) &&
           (tag.high & match->mask.high) == (match->tag.high & match->mask.high);
}

static struct entry *oldest_message(struct model *model, const skua_match *match)
{
    for (size_t i = 0; i < model->messages.count; i++)
        if (fits(match, &model->messages.entries[i]))
            return &model->messages.entries[i];
    return nullptr;
}

static struct entry *oldest_receive(struct model *model, const struct entry *message)
{
    for (size_t i = 0; i < model->receives.count; i++)
        if (fits(&model->receives.entries[i].match, message))
            return &model->receives.entries[i];
    return nullptr;
}

static struct entry take(struct queue *queue, struct entry *entry)
{
    struct entry taken = *entry;
    memmove(entry, entry + 1, (size_t)(queue->entries + --queue->count - entry) * sizeof *entry);
    return taken;
}

static struct entry *pick(struct model *model, struct queue *queue)
{
    return &queue->entries[rng_below(&model->rng, queue->count)];
}

static skua_tag random_bits(struct rng *rng)
{
    uint64_t low = rng_bits(rng);
    return (skua_tag){ low, (uint32_t)rng_bits(rng) };
}

static skua_tag random_tag(struct model *model)
{
    skua_tag tag = model->base;
    for (unsigned i = 0; i < model->history.tag_bits; i++) {
        if (rng_one_in(&model->rng, 2)) {
            tag.low ^= model->bits[i].low;
            tag.high ^= model->bits[i].high;
        }
    }
    return tag;
}

static struct pair *random_pair(struct model *model)
{
    return &model->pairs[rng_below(&model->rng, model->senders)];
}

/* Bits outside the mask are noise. An aimed match fits some waiting message. */
static skua_match random_match(struct model *model, bool aimed)
{
    struct rng *rng = &model->rng;
    skua_match match = { random_pair(model)->to_a, random_tag(model), {} };
    if (aimed && model->messages.count) {
        const struct entry *target = pick(model, &model->messages);
        match = exactly(target->source, target->letter.tag);
    }
    match.mask = model->masks[rng_below(rng, 1 + rng_below(rng, model->history.masks))];
    skua_tag noise = random_bits(rng);
    match.tag.low ^= noise.low & ~match.mask.low;
    match.tag.high ^= noise.high & ~match.mask.high;
    if (rng_one_in(rng, 3))
        match.source = nullptr;
    return match;
}

static void expect_match(struct op *recv, struct entry message)
{
    expect_letter(recv, message.source, message.letter);
    assert_ok(finish(message.op));
}

static void step_send(struct model *model, bool aimed)
{
    struct rng *rng = &model->rng;
    struct pair *pair = random_pair(model);
    struct letter letter = { .tag = random_tag(model), .stamp = ++model->stamp };
    letter.length = 8 + rng_size(rng, rng_one_in(rng, 20) ? 17 : 7);
    letter.flags = rng_one_in(rng, 10) ? SKUA_MQ_SYNC : 0;
    if (aimed && model->receives.count) {
        const skua_match *target = &pick(model, &model->receives)->match;
        letter.tag.low ^= (letter.tag.low ^ target->tag.low) & target->mask.low;
        letter.tag.high ^= (letter.tag.high ^ target->tag.high) & target->mask.high;
    }
    struct entry message = { pair->to_a, letter, .op = post_send(pair->to_b, letter) };
    settle(pair->a, pair->to_b);
    struct entry *receive = oldest_receive(model, &message);
    if (receive)
        expect_match(take(&model->receives, receive).op, message);
    else
        model->messages.entries[model->messages.count++] = message;
}

static void step_receive(struct model *model, skua_match match)
{
    struct op *recv = post_recv(model->receiver, match, 100);
    struct entry *message = oldest_message(model, &match);
    if (message)
        expect_match(recv, take(&model->messages, message));
    else
        model->receives.entries[model->receives.count++] = (struct entry){ .match = match, recv };
}

static void step_probe(struct model *model, bool claim)
{
    struct slot slot = { .match = random_match(model, rng_one_in(&model->rng, 2)), 100 };
    skua_ep *ep = model->receiver->ep;
    skua_status status;
    skua_err err = claim ? skua_mq_claim(ep, &slot.match, &status, &slot.claimed)
                         : skua_mq_probe(ep, &slot.match, &status);
    struct entry *message = oldest_message(model, &slot.match);
    assert_err(err, message ? SKUA_OK : SKUA_AGAIN);
    if (message)
        assert_describes(&status, message->source, message->letter);
    if (message && claim)
        expect_match(post_slot(model->receiver, slot), take(&model->messages, message));
}

static void step_cancel(struct model *model)
{
    struct op *recv = take(&model->receives, pick(model, &model->receives)).op;
    assert_false(recv->done);
    assert_true(skua_mq_cancel(recv->ep, recv->req));
    assert_true(recv->done);
    assert_err(finish(recv), SKUA_ERR_CANCELLED);
}

static void model_init(struct model *model, struct history history)
{
    struct rng *rng = &model->rng;
    *rng = rng_make(history.steps + history.masks);
    model->history = history;
    model->pairs[0] = pair_open();
    model->receiver = model->pairs[0].b;
    for (model->senders = 1; model->senders < SENDERS && row->offers & PEERS; model->senders++) {
        struct node *node = node_open();
        model->pairs[model->senders] =
            (struct pair){ node, model->receiver, dial(node, model->receiver),
                           dial(model->receiver, node) };
    }
    model->base = random_bits(rng);
    for (size_t i = 0; i < COUNT_OF(model->bits); i++)
        model->bits[i] = tag_bit((unsigned)(rng_below(rng, 6) + 6 * (i * 7 % 16)));
    for (size_t i = 0; i < MAX_MASKS; i++)
        model->masks[i] = random_bits(rng);
    model->masks[0] = exactly(nullptr, tag_of(0)).mask;
    model->masks[history.masks - 1] = history.masks > 2 ? tag_of(0) : model->masks[0];
}

/* Sends and receives take turns to run ahead, so each queue is deep at times, and empty. */
static void check_history(struct history history)
{
    struct model *model = allocate(sizeof *model);
    struct rng *rng = &model->rng;
    model_init(model, history);
    bool sends_lead = false;
    for (unsigned step = 0; step < history.steps; step++) {
        if ((sends_lead ? &model->messages : &model->receives)->count >= history.depth)
            sends_lead = !sends_lead;
        bool aimed = rng_one_in(rng, 2);
        size_t kind = rng_below(rng, 20);
        if (kind < 3)
            step_probe(model, kind == 0);
        else if (kind == 3 && model->receives.count)
            step_cancel(model);
        else if (sends_lead != rng_one_in(rng, 6))
            step_send(model, aimed);
        else
            step_receive(model, random_match(model, aimed));
        assert_true(max_size(model->messages.count, model->receives.count) < MAX_DEPTH);
    }
    while (model->receives.count)
        step_cancel(model);
    while (model->messages.count)
        step_receive(model, any_tag(nullptr));
    assert_err(skua_mq_probe(model->receiver->ep, &(skua_match){}, nullptr), SKUA_AGAIN);
    free(model);
}

TEST(match_agrees_with_model_on_shallow_queues, ANY)
{
    check_history((struct history){ .steps = 3000, .depth = 4, .tag_bits = 2, .masks = 4 });
}

TEST(match_agrees_with_model_on_queues_that_come_and_go, ANY)
{
    check_history((struct history){ .steps = 5000, .depth = 40, .tag_bits = 6, .masks = 6 });
}

TEST(match_agrees_with_model_on_deep_queues_of_equal_tags, ONCE)
{
    check_history((struct history){ .steps = 30000, .depth = 600, .tag_bits = 3, .masks = 3 });
}

TEST(match_agrees_with_model_on_deep_queues_of_exact_tags, ONCE)
{
    check_history((struct history){ .steps = 30000, .depth = 600, .tag_bits = 14, .masks = 1 });
}

TEST(match_agrees_with_model_on_deep_queues_with_many_masks, ANY)
{
    check_history((struct history){ .steps = 8000, .depth = 500, .tag_bits = 16, .masks = 40 });
}
