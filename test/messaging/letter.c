#include "test/messaging/letter.h"

enum { GUARD = 80, BLANK = 0xa5 };

struct ticket {
    skua_req req;
    struct op *op;
};

static struct op *op_make(skua_ep *ep, size_t size)
{
    static atomic_uint made;
    size_t misalignment = made++ % 11;
    struct ticket *ticket = allocate(sizeof *ticket);
    struct op *op = allocate(sizeof *op);
    *op = (struct op){ .ep = ep, .req = &ticket->req, .size = size };
    op->block = allocate(GUARD + misalignment + size + GUARD);
    op->bytes = op->block + GUARD + misalignment;
    memset(op->bytes - GUARD, BLANK, GUARD + size + GUARD);
    memset(ticket, BLANK, sizeof *ticket);
    ticket->op = op;
    return op;
}

static void assert_blank(const unsigned char *bytes, size_t size)
{
    assert_true(!size || (bytes[0] == BLANK && memcmp(bytes, bytes + 1, size - 1) == 0));
}

static void op_free(struct op *op)
{
    assert_blank(op->bytes - GUARD, GUARD);
    assert_blank(op->bytes + op->size, GUARD);
    free(op->block);
    free(op);
}

static void on_done(skua_req *req)
{
    struct ticket *ticket = container_of(req, struct ticket, req);
    struct op *op = ticket->op;
    assert_false(op->done);
    op->status = req->status;
    op->req = nullptr;
    explicit_bzero(ticket, sizeof *ticket);
    free(ticket);
    if (op->sending)
        memset(op->bytes, BLANK, op->size);
    op->done = true;
}

static unsigned char *next_piece(struct op *op, size_t offset, size_t size)
{
    assert_false(op->done);
    assert_int_equal(offset, op->next_offset);
    assert_in_range(size, 1, op->size - offset);
    op->next_offset += size;
    return op->bytes + offset;
}

static size_t pack(void *data, size_t offset, void *out, size_t size)
{
    struct op *op = data;
    assert_in_range(size, 1, op->size - offset);
    size = min_size(size, op->pack_step);
    memcpy(out, next_piece(op, offset, size), size);
    return size;
}

static void unpack(void *buffer, size_t offset, const void *in, size_t size)
{
    if (size)
        memcpy(next_piece(buffer, offset, size), in, size);
}

struct op *post_send(skua_epaddr *to, struct letter letter)
{
    struct op *op = op_make(skua_epaddr_ep(to), letter.length);
    op->sending = true;
    op->pack_step = letter.pack_step;
    pattern_fill(op->bytes, op->size, letter.stamp);
    skua_send send = {
        .to = to,
        .tag = letter.tag,
        .data = letter.pack_step ? (void *)op : op->bytes,
        .length = letter.length,
        .flags = letter.flags,
        .pack = letter.pack_step ? pack : nullptr,
        .done = on_done,
    };
    assert_ok(skua_mq_isend(&send, op->req));
    return op;
}

struct op *post_slot(struct node *node, struct slot slot)
{
    struct op *op = op_make(node->ep, slot.capacity);
    skua_recv recv = {
        .match = slot.match,
        .buffer = slot.unpack ? (void *)op : op->bytes,
        .capacity = slot.capacity,
        .unpack = slot.unpack ? unpack : nullptr,
        .done = on_done,
    };
    assert_ok(slot.claimed ? skua_mq_irecv_claimed(node->ep, slot.claimed, &recv, op->req)
                           : skua_mq_irecv(node->ep, &recv, op->req));
    return op;
}

struct op *post_recv(struct node *node, skua_match match, size_t capacity)
{
    return post_slot(node, (struct slot){ .match = match, .capacity = capacity });
}

struct op *post_recv_of(struct node *node, skua_epaddr *source, struct letter letter)
{
    return post_recv(node, exactly(source, letter.tag), letter.length);
}

static bool is_done(void *arg)
{
    const struct op *op = arg;
    return op->done;
}

struct op *await(struct op *op)
{
    assert_ok(skua_wait(op->ep, is_done, op, SKUA_FOREVER));
    return op;
}

skua_err finish(struct op *op)
{
    POLL_UNTIL(op->done);
    skua_err err = op->status.error;
    op_free(op);
    return err;
}

void assert_describes(const skua_status *status, skua_epaddr *peer, struct letter letter)
{
    assert_ptr_equal(status->peer, peer);
    assert_int_equal(status->tag.low, letter.tag.low);
    assert_int_equal(status->tag.high, letter.tag.high);
    assert_int_equal(status->length, letter.length);
}

void expect_letter(struct op *recv, skua_epaddr *source, struct letter letter)
{
    POLL_UNTIL(recv->done);
    size_t stored = min_size(letter.length, recv->size);
    assert_err(recv->status.error, stored < letter.length ? SKUA_ERR_TRUNCATED : SKUA_OK);
    assert_describes(&recv->status, source, letter);
    assert_int_equal(recv->status.received, stored);
    assert_int_equal(pattern_span(recv->bytes, stored, letter.stamp), stored);
    assert_blank(recv->bytes + stored, recv->size - stored);
    op_free(recv);
}

void pass_letter(const struct pair *pair, struct letter letter)
{
    struct op *recv = post_recv_of(pair->b, pair->to_a, letter);
    struct op *send = post_send(pair->to_b, letter);
    expect_letter(recv, pair->to_a, letter);
    assert_ok(finish(send));
}
