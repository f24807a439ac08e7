/* What a fence orders and a flush tells, when things do not go the usual way. */
#include "psm/endpoint.h"
#include "test/messaging/arena.h"

static skua_rma word_at(skua_remote at, uint64_t *word)
{
    return (skua_rma){ at, word, .length = sizeof *word };
}

/* The caller gets the lock of pair.a, which keeps that from noticing. */
static skua_remote close_target_unnoticed(struct pair pair)
{
    struct arena arena = arena_open(pair, REGISTERED, 8, nullptr);
    fetch_op(arena.start, SKUA_OP_READ, 0);
    skua_ep_lock(pair.a->ep);
    node_close(pair.b, 0);
    free(arena.bytes);
    return arena.start;
}

TEST(flush_tells_of_a_lost_put_though_a_request_followed_it, PEERS)
{
    struct pair pair = pair_open();
    uint64_t word = 0;
    skua_req req;
    skua_rma rma = word_at(close_target_unnoticed(pair), &word);
    assert_ok(skua_iput(&rma, nullptr));
    assert_ok(skua_iget(&rma, &req));
    skua_ep_unlock(pair.a->ep);
    assert_err(skua_mq_wait(pair.a->ep, &req, SKUA_FOREVER), SKUA_ERR_CLOSED);
    assert_err(flush_pair(pair), SKUA_ERR_CLOSED);
    assert_ok(flush_pair(pair));
}

TEST(flush_tells_of_a_lost_get_though_its_peer_has_been_disconnected, PEERS)
{
    struct pair pair = pair_open();
    uint64_t word = 0;
    skua_rma rma = word_at(close_target_unnoticed(pair), &word);
    assert_ok(skua_iget(&rma, nullptr));
    skua_ep_unlock(pair.a->ep);
    expect_loss(pair.a, pair.to_b, SKUA_ERR_CLOSED);
    assert_ok(skua_disconnect(pair.to_b, 0));
    assert_err(skua_rma_flush(pair.a->ep, nullptr, SKUA_FOREVER), SKUA_ERR_CLOSED);
    assert_ok(skua_rma_flush(pair.a->ep, nullptr, SKUA_FOREVER));
}

TEST(put_before_an_orderly_disconnect_is_no_failure, PEERS)
{
    struct pair pair = pair_open();
    struct arena arena = arena_open(pair, REGISTERED, 8, nullptr);
    uint64_t word = 7;
    skua_rma rma = word_at(arena.start, &word);
    fetch_op(arena.start, SKUA_OP_READ, 0);
    assert_ok(skua_put(&rma));
    assert_ok(skua_disconnect(pair.to_b, SKUA_FOREVER));
    assert_ok(skua_rma_flush(pair.a->ep, nullptr, SKUA_FOREVER));
    expect_loss(pair.b, pair.to_a, SKUA_ERR_CLOSED);
    assert_int_equal(arena.bytes[0], 7);
    arena_close(&arena);
}

TEST(fence_orders_own_counted_memory_before_a_plain_store, ONCE)
{
    const skua_mem_opts counted = { sizeof counted, .flags = SKUA_MEM_COUNTED };
    struct pair pair = pair_open();
    struct arena arena = arena_open(pair, REGISTERED, 8, &counted);
    uint64_t word = 7;
    skua_rma rma = word_at(arena.start, &word);
    assert_ok(skua_put(&rma));
    assert_ok(skua_rma_fence(pair.a->ep, nullptr));
    assert_int_equal(arena.bytes[0], 7);
    arena_close(&arena);
}

/* Otherwise each fence would take longer with every peer that was ever put to. */
TEST(fence_leaves_nothing_for_the_next_fence_but_errors_for_the_flush, ANY)
{
    struct pair pair = pair_open();
    struct arena arena = arena_open(pair, REGISTERED, 8, nullptr);
    uint64_t word = 7;
    skua_rma rma = word_at(arena_at(&arena, 8), &word);
    assert_ok(skua_iput(&rma, nullptr));
    assert_ok(skua_rma_fence(pair.a->ep, nullptr));
    skua_ep_lock(pair.a->ep);
    assert_true(list_empty(&pair.a->ep->rma.awaiting[FENCE]));
    skua_ep_unlock(pair.a->ep);
    assert_err(skua_rma_flush(pair.a->ep, nullptr, SKUA_FOREVER), SKUA_ERR_ACCESS);
    arena_close(&arena);
}

/* As when verbs hands a link over to UDP. */
TEST(atomics_keep_their_order_when_their_link_loses_its_grants, WHIMS)
{
    static struct ptl_ops plain;
    struct pair pair = pair_open();
    struct arena arena = arena_open(pair, REGISTERED, 8, nullptr);
    skua_ep_lock(pair.a->ep);
    const struct ptl_ops *ops = pair.to_b->link->ops;
    plain = *ops;
    plain.grant = nullptr;
    for (uint64_t value = 1; value <= 2; value++) {
        assert_ok(skua_iatomic(
            &(skua_atomic_op){ arena.start, SKUA_UINT64, SKUA_OP_SWAP, 1, .operand = &value },
            nullptr));
        pair.to_b->link->ops = value == 1 ? &plain : ops;
    }
    skua_ep_unlock(pair.a->ep);
    assert_ok(flush_pair(pair));
    assert_int_equal(arena.bytes[0], 2);
    arena_close(&arena);
}
