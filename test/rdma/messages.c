/* Large messages, and the memory that they pin. */
#include "test/rdma/lab.h"

TEST(large_messages_are_read_and_leave_nothing_pinned, ANY)
{
    static const size_t sizes[] = { 256 * KIB, MIB, MIB + 1, HUGE };
    struct pair pair = pair_on_rails(1);
    size_t pinned = pinned_bytes(), total = 0;
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        pass_letter(&pair, numbered(i, sizes[i]));
        total += sizes[i];
    }
    assert_counter(pair.b, "rdma_read_bytes", total);
    assert_counter(pair.b, "rdma_bounced_bytes", 0);
    assert_counter(pair.b, "rdma_pairs_made", 1);
    assert_int_equal(pinned_bytes(), pinned);
}

TEST(a_message_that_is_sent_before_the_peer_has_answered_is_read_too, ANY)
{
    struct node *a = node_open_on("rxea1"), *b = node_open_on("rxeb1");
    struct op *send = post_send(dial(a, b), numbered(0, MIB));
    struct op *recv = post_recv(b, any_tag(nullptr), MIB);
    assert_ok(finish(send));
    expect_letter(recv, skua_epaddr_find(b->ep, a->epid), numbered(0, MIB));
    assert_counter(b, "rdma_read_bytes", MIB);
}

TEST(the_receiver_finishes_while_the_sender_makes_no_call, ANY)
{
    struct pair pair = pair_on_rails(1);
    struct shipment shipment;
    shipment_start(&shipment, &pair, map_at(nullptr, HUGE), map_at(nullptr, HUGE), HUGE);
    assert_ok(skua_mq_wait(pair.b->ep, &shipment.recv, SKUA_FOREVER));
    shipment_finish(&shipment);
    assert_counter(pair.b, "rdma_read_bytes", HUGE);
}

static void ship_from_new_pages_in_one_place(const struct pair *pair)
{
    enum { SIZE = MIB + 1 };
    void *from = map_at(nullptr, SIZE), *into = map_at(nullptr, SIZE);
    for (size_t i = 0; i < 3; i++)
        ship(pair, map_at(from, SIZE), map_at(into, SIZE), SIZE);
    assert_counter(pair->b, "rdma_read_bytes", 3 * SIZE);
}

TEST(new_memory_at_an_old_address_is_what_travels, ANY)
{
    struct pair pair = pair_on_rails(1);
    ship_from_new_pages_in_one_place(&pair);
}

/* The message waits for its receive. */
static void offer(const struct pair *pair, skua_req *send, void *from, size_t size)
{
    assert_ok(skua_mq_isend(&(skua_send){ pair->to_b, tag_of(0), from, .length = size }, send));
}

static void accept_offer(const struct pair *pair, skua_req *send, const void *from, size_t size)
{
    skua_req recv;
    void *into = map_at(nullptr, size);
    assert_ok(skua_mq_irecv(pair->b->ep,
                            &(skua_recv){ exactly(pair->to_a, tag_of(0)), into, .capacity = size },
                            &recv));
    POLL_UNTIL(skua_mq_test(send) && skua_mq_test(&recv));
    assert_ok(recv.status.error);
    assert_true(memcmp(into, from, size) == 0);
}

TEST(sends_of_one_buffer_share_a_registration_while_they_last, ANY)
{
    enum { SIZE = 256 * KIB };
    struct pair pair = pair_on_rails(1);
    size_t pinned = pinned_bytes();
    void *from = map_at(nullptr, SIZE);
    pattern_fill(from, SIZE, 1);
    skua_req sends[3];
    for (size_t i = 0; i < COUNT_OF(sends); i++)
        offer(&pair, &sends[i], from, SIZE);
    for (size_t i = 0; i < COUNT_OF(sends); i++)
        accept_offer(&pair, &sends[i], from, SIZE);
    assert_counter(pair.b, "rdma_read_bytes", COUNT_OF(sends) * SIZE);
    assert_counter(pair.a, "rdma_registrations", 1);
    assert_int_equal(pinned_bytes(), pinned);
}

TEST(a_send_from_part_of_a_buffer_keeps_none_of_the_rest_registered, ANY)
{
    enum { PART = 256 * KIB, WHOLE = 2 * PART };
    struct pair pair = pair_on_rails(1);
    char *from = map_at(nullptr, WHOLE);
    skua_req whole, part, again;
    offer(&pair, &whole, from, WHOLE);
    offer(&pair, &part, from, PART);
    accept_offer(&pair, &whole, from, WHOLE);
    pattern_fill(map_at(from + PART, PART), PART, 1);
    offer(&pair, &again, from, WHOLE);
    accept_offer(&pair, &part, from, PART);
    accept_offer(&pair, &again, from, WHOLE);
    assert_counter(pair.b, "rdma_read_bytes", 2 * WHOLE + PART);
}

TEST(a_region_of_the_whole_address_space_caches_nothing, ANY)
{
    struct pair pair = pair_on_rails(1);
    register_memory(pair.a, nullptr, SIZE_MAX);
    register_memory(pair.b, nullptr, SIZE_MAX);
    ship_from_new_pages_in_one_place(&pair);
}

TEST(a_region_is_registered_once_and_only_when_used, ANY)
{
    struct pair pair = pair_on_rails(1);
    size_t pinned = pinned_bytes();
    char *from = map_at(nullptr, LARGE);
    skua_mem *overlapping = register_memory(pair.a, from, MIB);
    skua_mem *registered = register_memory(pair.a, from, LARGE), *allocated;
    skua_mem_free(overlapping);
    assert_ok(skua_mem_alloc(pair.b->ep, LARGE, nullptr, &allocated));
    assert_int_equal(pinned_bytes(), pinned);

    size_t total = 0;
    for (size_t size = LARGE; size > 64 * KIB; size /= 3) {
        ship(&pair, from + LARGE - size, skua_mem_base(allocated), size);
        total += size;
    }
    assert_counter(pair.b, "rdma_read_bytes", total);
    assert_counter(pair.a, "rdma_registrations", 1);
    assert_counter(pair.b, "rdma_registrations", 1);

    skua_mem_free(registered);
    ship(&pair, map_at(from, LARGE), skua_mem_base(allocated), LARGE);
    skua_mem_free(allocated);
    assert_int_equal(pinned_bytes(), pinned);
}

TEST(a_message_outlives_the_region_that_it_is_sent_from, ANY)
{
    struct pair pair = pair_on_rails(1);
    void *from = map_at(nullptr, MIB), *into = map_at(nullptr, MIB);
    skua_mem *mem = register_memory(pair.a, from, MIB);
    struct shipment shipment;
    shipment_start(&shipment, &pair, from, into, MIB);
    skua_mem_free(mem);
    shipment_finish(&shipment);
    assert_counter(pair.b, "rdma_failures", 1);
    ship(&pair, from, into, MIB);
    assert_counter(pair.b, "rdma_read_bytes", MIB);
}

static uint64_t pairs_of(struct node *node)
{
    return counter_sum(node, "rdma_pairs_made") - counter_sum(node, "rdma_pairs_destroyed");
}

TEST(queue_pairs_are_bounded_and_idle_ones_are_given_up, ANY)
{
    enum { PEERS_OF_HUB = 4, BOUND = 2, SIZE = 256 * KIB };
    setenv("SKUA_RDMA_PAIRS", "2", true);
    struct node *hub = node_open_on("rxea1");
    struct pair out[PEERS_OF_HUB];
    for (size_t i = 0; i < PEERS_OF_HUB; i++)
        out[i] = pair_of(hub, node_open_on("rxeb1"));
    for (size_t i = 0; i < PEERS_OF_HUB; i++) {
        struct pair in = reversed(out[i]);
        pass_letter(&in, numbered(i, SIZE));
        pass_letter(&out[i], numbered(i, SIZE));
        assert_in_range(pairs_of(hub), 2, 2 * BOUND);
    }
    /* From now on the helper threads do it all. */
    for (size_t i = 0; i < PEERS_OF_HUB; i++)
        while (pairs_of(out[i].b) || pairs_of(hub))
            nap();
    uint64_t read = counter_sum(hub, "rdma_read_bytes");
    struct pair last = reversed(out[PEERS_OF_HUB - 1]);
    pass_letter(&last, numbered(0, SIZE));
    assert_counter(hub, "rdma_read_bytes", read + SIZE);
}

TEST(no_queue_pairs_means_no_rdma, ANY)
{
    setenv("SKUA_RDMA_PAIRS", "0", true);
    struct pair pair = pair_on_rails(1);
    pass_letter(&pair, numbered(0, MIB));
    assert_int_equal(counter_sum(pair.a, "rdma_") + counter_sum(pair.b, "rdma_"), 0);
}
