/* A peer that sends nonsense is lost, and no other. These tests write below the engine. */
#include "psm/am.h"
#include "psm/endpoint.h"
#include "ptl_am/shm.h"
#include "test/messaging/suite.h"

#define TAG ((skua_tag){ .low = 7 })

static void send_raw(skua_epaddr *to, const void *bytes, size_t size)
{
    for (bool sent = false; !sent; poll_all()) {
        skua_ep_lock(to->ep);
        void *frame = to->link->ops->reserve(to->link, &(size_t){ size });
        sent = frame;
        if (sent) {
            memcpy(frame, bytes, size);
            to->link->ops->commit(to->link, size);
        }
        skua_ep_unlock(to->ep);
    }
}

static void expect_only_the_sender_lost(void (*spoil)(skua_epaddr *to, const void *how),
                                        const void *how)
{
    struct pair pair = pair_open();
    struct node *bystander = node_open();
    skua_epaddr *to_b = dial(bystander, pair.b);
    settle(bystander, to_b);
    skua_req req;
    skua_recv recv = { .match = { pair.to_a, TAG, { .low = UINT64_MAX } } };
    assert_ok(skua_mq_irecv(pair.b->ep, &recv, &req));
    spoil(pair.to_b, how);
    expect_loss(pair.b, pair.to_a, SKUA_ERR_PROTOCOL);
    assert_err(skua_mq_wait(pair.b->ep, &req, 0), SKUA_ERR_PROTOCOL);
    settle(bystander, to_b);
    assert_int_equal(pair.b->errors, 1);
    close_all_nodes();
}

struct malformed {
    size_t size;
    union {
        struct frame_head head;
        struct frame_first first;
        struct frame_am am;
        struct frame_ask ask;
    } frame;
    bool twice;
};

static void send_malformed(skua_epaddr *to, const void *how)
{
    const struct malformed *malformed = how;
    for (int i = 0; i <= malformed->twice; i++)
        send_raw(to, &malformed->frame, malformed->size);
}

TEST(malformed_frame_loses_its_sender_only, PEERS)
{
    static const struct malformed cases[] = {
        { 1, .frame.head = { OP_TAGGED } },
        { 8, .frame.head = {} },
        { 8, .frame.head = { 999 } },
        { 15, .frame.head = { OP_TAGGED } },
        { 48, .frame.head = { OP_OFFER } },
        { 16, .frame.head = { OP_MORE } },
        { 8, .frame.head = { OP_AM_CREDIT, .value = AM_WINDOW } },
        { 8, .frame.am = { OP_AM, .nargs_and_flag = SKUA_AM_MAX_ARGS + 1 } },
        { 8, .frame.am = { OP_AM, .length = SKUA_AM_MAX_PAYLOAD + 1 } },
        { 24, .frame.am = { OP_AM, .length = 8 } },
        { 32, .frame.first = { .tagged.head.opcode = OP_TAGGED_FIRST, .length = UINT64_MAX } },
        { 40, .frame.first = { .tagged.head.opcode = OP_TAGGED_FIRST, .length = 4 } },
        { 32, .frame.first = { .tagged.head.opcode = OP_TAGGED_FIRST, .length = 4 }, true },
        { 56, .frame.ask = { { { OP_ASK }, .id = 12345 } } },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_only_the_sender_lost(send_malformed, &cases[i]);
}

struct bad_slot {
    uint32_t flags_and_size, offset;
};

/* A good frame rings the bell, and is then spoilt. */
static void send_bad_slot(skua_epaddr *to, const void *how)
{
    const struct bad_slot *bad = how;
    struct sending *out = &link_of(to->link)->out;
    struct slot *slot = out->slot;
    uint64_t turn = turn_of(out->sent);
    assert_ok(skua_mq_try_send(to, TAG, nullptr, 0));
    if (bad->flags_and_size & SLOT_OUTSIDE)
        slot->offset = bad->offset;
    slot->header = turn << 32 | bad->flags_and_size;
}

TEST(garbage_in_a_lane_loses_its_sender_only, LANES)
{
    enum { SPARE_AT = BLOCKS * BLOCK_BYTES };
    static const struct bad_slot cases[] = {
        { 0, 0 },
        { SLOT_BYTES + 1, 0 },
        { SLOT_OUTSIDE | SLOT_SIZE_MASK, 0 },
        { SLOT_OUTSIDE | 65, SPARE_AT - 64 },
        { SLOT_OUTSIDE | (SPARE_BYTES + 1), SPARE_AT },
        { SLOT_OUTSIDE | 16, SPARE_AT + SPARE_BYTES },
        { SLOT_OUTSIDE | 16, UINT32_MAX },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_only_the_sender_lost(send_bad_slot, &cases[i]);
}
