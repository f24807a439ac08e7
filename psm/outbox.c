#include "psm/outbox.h"

#include "psm/frame.h"
#include <stdlib.h>

struct copied {
    struct outgoing out;
    struct completion *completion;
    unsigned char bytes[];
};

bool send_frame(skua_epaddr *peer, const void *head, size_t head_size, const struct user_data *body,
                size_t offset, size_t *size)
{
    struct ptl_link *link = peer->link;
    size_t room = head_size + *size;
    char *frame = link->ops->reserve(link, &room);
    if (!frame)
        return false;
    size_t taken = fill_frame(peer, frame + head_size, body, offset, room - head_size);
    if (unlikely(*size && !taken)) {
        explain("a pack function produced nothing at offset %zu", offset);
        peer_condemn(peer, SKUA_ERR_ARGUMENT);
        return false;
    }
    copy_bytes(frame, head, head_size);
    link->ops->commit(link, head_size + taken);
    *size = taken;
    return true;
}

static bool lend_frame(struct ptl_link *link, const void *head, size_t head_size,
                       struct outgoing *out, size_t *size)
{
    out->loans->count++;
    *size = link->ops->lend(link, head, head_size, (const char *)out->body.data + out->offset,
                            out->length - out->offset, &out->loans->op);
    out->loans->count -= !*size;
    return *size;
}

static bool push(skua_epaddr *peer, struct outgoing *out)
{
    static const struct frame_head more = { .opcode = OP_MORE };
    while (out->head || out->offset < out->length) {
        size_t head_size = out->head ? out->head_size : sizeof more;
        size_t size = min_size(out->length - out->offset, out->frame_size - head_size);
        const void *head = out->head ? out->head : &more;
        if (out->loans && peer->link->ops->lend
                ? !lend_frame(peer->link, head, head_size, out, &size)
                : !send_frame(peer, head, head_size, &out->body, out->offset, &size))
            return false;
        out->head = nullptr;
        out->offset += size;
    }
    return true;
}

OUTLINE bool outbox_try(skua_epaddr *peer, struct outgoing *out)
{
    /* A caller that only ever sends should not have to poll for the queue to move. */
    if (!peer->clear && !peer->error && outbox_flush(peer))
        ep_wake(peer->ep);
    return peer->clear && push(peer, out);
}

OUTLINE void outbox_queue(skua_epaddr *peer, struct outgoing *out)
{
    list_append(&peer->outbox, &out->link);
    peer->clear = nullptr;
    peer_mark_busy(peer);
}

static void run_completion(struct task *task)
{
    struct completion completion = *container_of(task, struct completion, task);
    pool_put(&completion.ep->completion_pool, task);
    completion.done(completion.context, completion.err);
}

void completion_queue(struct completion *completion, skua_err err)
{
    if (completion) {
        completion->err = err;
        ep_defer(completion->ep, &completion->task, run_completion);
    }
}

static void copy_sent(skua_epaddr *peer, struct outgoing *out, skua_err err)
{
    struct copied *copy = container_of(out, struct copied, out);
    peer->ep->helper.promised--;
    completion_queue(copy->completion, err);
    free(copy);
}

OUTLINE skua_err outbox_queue_copy(skua_epaddr *peer, const struct outgoing *out, bool borrow_body,
                                   struct completion *completion)
{
    size_t rest = borrow_body ? 0 : out->length - out->offset;
    struct copied *copy = malloc(sizeof *copy + out->head_size + rest);
    if (!copy) {
        explain("no memory to queue a message");
        /* The peer has the start, and nothing else can follow it. */
        if (!out->head)
            peer_condemn(peer, SKUA_ERR_MEMORY);
        return SKUA_ERR_MEMORY;
    }
    *copy = (struct copied){ .out = *out, .completion = completion };
    copy->out.sent = copy_sent;
    if (out->head)
        copy->out.head = memcpy(copy->bytes, out->head, out->head_size);
    if (rest) {
        copy->out.body.data = copy->bytes + out->head_size;
        copy->out.offset = 0;
        copy->out.length =
            copy_from_user(copy->bytes + out->head_size, &out->body, out->offset, rest);
    }
    outbox_queue(peer, &copy->out);
    peer->ep->helper.promised++;
    helper_summon(peer->ep);
    return SKUA_OK;
}

OUTLINE void outbox_post(skua_epaddr *peer, const void *frame, size_t size)
{
    struct outgoing out = { .head = frame,
                            .head_size = (uint32_t)size,
                            .frame_size = PTL_MIN_FRAME };
    if (!peer->error && !outbox_try(peer, &out) && outbox_queue_copy(peer, &out, false, nullptr))
        peer_condemn(peer, SKUA_ERR_MEMORY);
}

bool outbox_flush(skua_epaddr *peer)
{
    bool moved = false;
    list_each (link, &peer->outbox) {
        struct outgoing *out = container_of(link, struct outgoing, link);
        size_t offset = out->offset;
        if (!push(peer, out))
            return moved || out->offset != offset;
        list_remove(link);
        out->sent(peer, out, SKUA_OK);
        moved = true;
    }
    peer->clear = peer->link;
    peer->eager_queued = 0;
    return moved;
}

void outbox_fail(skua_epaddr *peer, skua_err err)
{
    peer->eager_queued = 0;
    list_each (link, &peer->outbox) {
        struct outgoing *out = container_of(link, struct outgoing, link);
        list_remove(link);
        out->sent(peer, out, err);
    }
}
