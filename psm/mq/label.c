#include "psm/mq/label.h"

#include "psm/request.h"
#include <stdlib.h>

/* nullptr if the peer is lost, as it is without memory. */
static struct labels *need_labels(skua_epaddr *peer)
{
    if (!peer->error && !labels_of(peer)) {
        peer->labels = calloc(1, sizeof(struct labels));
        if (!labels_of(peer))
            peer_condemn(peer, fail(SKUA_ERR_MEMORY, "no memory for a label"));
    }
    return peer->error ? nullptr : labels_of(peer);
}

void labels_forget(skua_epaddr *peer)
{
    free(atomic_exchange(&peer->labels, nullptr));
}

void label_on_frame(skua_epaddr *peer, const struct frame_transfer *frame)
{
    struct labels *labels = need_labels(peer);
    if (labels)
        labels->heard = frame->id;
}

static OUTLINE void say(skua_epaddr *to, uint64_t label)
{
    ep_enter(to->ep);
    struct labels *labels = need_labels(to);
    if (labels && labels->said != label) {
        labels->said = label;
        const struct frame_transfer frame = { { .opcode = OP_LABEL }, label };
        outbox_post(to, &frame, sizeof frame);
    }
    ep_leave(to->ep);
}

void skua_mq_set_label(skua_epaddr *to, uint64_t label)
{
    if (unlikely(label || labels_of(to)))
        say(to, label);
}

uint64_t skua_mq_label(const skua_req *req)
{
    return ((const struct request *)req)->label;
}
