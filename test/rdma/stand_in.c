/* What needs the stand-in's devices. */
#include "test/rdma/lab.h"

TEST(an_offered_message_follows_its_call_to_udp, ANY)
{
    setenv("SKUA_DEVICES", "verbs,udp", true);
    setenv("SKUA_NET_TIMEOUT", "2", true);
    struct node *a = node_open_on("rxea1,lo"), *b = node_open_on("deaf,lo");
    skua_epaddr *to_b = dial(a, b);
    assert_string_equal(skua_epaddr_transport(to_b), "verbs");
    struct op *send = post_send(to_b, numbered(0, MIB));
    struct op *recv = post_recv(b, any_tag(nullptr), MIB);
    assert_ok(finish(send));
    expect_letter(recv, skua_epaddr_find(b->ep, a->epid), numbered(0, MIB));
    assert_string_equal(skua_epaddr_transport(to_b), "udp");
}

/* ---- Everything at once ---- */

enum { SLOTS = 8, SLOT_SIZE = 2 * MIB };

/* A message, put or get, between its own parts of the two ends' memory. */
struct slot_in_use {
    skua_req requests[2];
    size_t pending, size;
    const char *result;
    uint64_t stamp;
};

static void start_any(struct slot_in_use *slot, const struct pair *pair, skua_rma rma, char *there,
                      struct rng *rng)
{
    enum { MESSAGE, PUT, GET } kind = rng_below(rng, 3);
    size_t size = rma.length =
        1 + (rng_below(rng, 2) ? rng_size(rng, 20) : rng_below(rng, SLOT_SIZE));
    *slot = (struct slot_in_use){ .pending = kind == MESSAGE ? 2 : 1,
                                  .size = size,
                                  .result = kind == GET ? rma.local : there,
                                  .stamp = rng_bits(rng) };
    pattern_fill(kind == GET ? there : rma.local, size, slot->stamp);
    skua_tag tag = tag_of(slot->stamp);
    if (kind != MESSAGE) {
        assert_ok((kind == PUT ? skua_iput : skua_iget)(&rma, slot->requests));
        return;
    }
    assert_ok(skua_mq_irecv(pair->b->ep,
                            &(skua_recv){ exactly(nullptr, tag), there, .capacity = size },
                            &slot->requests[0]));
    assert_ok(skua_mq_isend(&(skua_send){ pair->to_b, tag, rma.local, .length = size },
                            &slot->requests[1]));
}

static void check(struct slot_in_use *slot)
{
    for (size_t i = 0; i < slot->pending; i++) {
        POLL_UNTIL(skua_mq_test(&slot->requests[i]));
        assert_ok(slot->requests[i].status.error);
    }
    if (slot->pending)
        assert_int_equal(pattern_span(slot->result, slot->size, slot->stamp), slot->size);
}

/* These devices end each connection after so many requests, and register little memory. */
TEST(all_arrives_while_lanes_break_and_regions_come_and_go, ANY)
{
    struct node *a = node_open_on("frail1,frail2");
    struct pair pair = pair_of(a, node_open_on("frail3,frail4"));
    char *here = map_at(nullptr, SLOTS * SLOT_SIZE), *there = map_at(nullptr, SLOTS * SLOT_SIZE);
    skua_mem *target = register_memory(pair.b, there, SLOTS * SLOT_SIZE / 2), *local = nullptr;
    skua_mem *unpinnable = register_memory(pair.b, there, SLOTS * SLOT_SIZE);
    struct slot_in_use slots[SLOTS] = {};
    struct rng rng = rng_make(0);
    for (size_t step = 0; step < 500; step++) {
        size_t number = rng_below(&rng, SLOTS), at = number * SLOT_SIZE;
        check(&slots[number]);
        if (rng_one_in(&rng, 20)) {
            if (local)
                skua_mem_free(local);
            local = local ? nullptr : register_memory(a, here, SLOTS * SLOT_SIZE / 2);
        }
        uint64_t key = skua_mem_key(number < SLOTS / 2 ? target : unpinnable);
        start_any(&slots[number], &pair, (skua_rma){ { pair.to_b, key, at }, .local = here + at },
                  there + at, &rng);
    }
    for (size_t i = 0; i < SLOTS; i++)
        check(&slots[i]);
    assert_true(counter_sum(a, "rdma_lanes_broken") + counter_sum(pair.b, "rdma_lanes_broken"));
    assert_true(counter_sum(a, "rdma_write_bytes") && counter_sum(pair.b, "rdma_read_bytes"));
    assert_true(counter_sum(pair.b, "rdma_registrations_refused"));
}
