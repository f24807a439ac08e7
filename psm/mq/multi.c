/* Buffers that take many messages. They stand apart from the posted receives, so that a standing
 * buffer costs other traffic nothing. Each message gets a receive of its own, into its part. */
#include "psm/mq/mq.h"
#include <stdlib.h>

enum { PART_ALIGNMENT = 8 };

struct multi {
    struct posted posted; /* In the endpoint's multis until it is full. */
    skua_ep *ep;
    struct request *request;
    struct user_buffer into;
    size_t used, min_free;
    skua_arrival *arrival;
    size_t parts; /* Unfinished. */
    skua_err verdict;
};

struct part {
    skua_req req;
    struct multi *multi;
    size_t offset;
};

static struct multi *multi_of(struct list *link)
{
    return container_of(posted_of(link), struct multi, posted);
}

static bool is_withdrawn(const struct multi *multi)
{
    return list_empty(&multi->posted.node.equals);
}

static void end_if_finished(struct multi *multi)
{
    if (multi->parts || !is_withdrawn(multi))
        return;
    const struct match_key *key = &multi->posted.key;
    size_t used = min_size(multi->used, multi->into.capacity);
    status_set(&multi->request->status, nullptr, key->tag, used, used);
    request_complete(multi->ep, multi->request, multi->verdict);
    free(multi);
}

static void withdraw(struct multi *multi, skua_err verdict)
{
    list_detach(&multi->posted.node.equals);
    multi->verdict = verdict;
    end_if_finished(multi);
}

static void on_part_done(skua_req *req)
{
    struct part *part = container_of(req, struct part, req);
    part->multi->arrival((skua_req *)part->multi->request, req, part->offset);
    part->multi->parts--;
    end_if_finished(part->multi);
    free(part);
}

/* A receive for the message, or nullptr if the buffer has been withdrawn instead. */
static struct request *take_part(struct multi *multi, size_t length)
{
    size_t capacity = multi->into.capacity, room = capacity - multi->used;
    bool fits = length <= room || !multi->used;
    struct part *part = fits ? malloc(sizeof *part) : nullptr;
    if (!part) {
        withdraw(multi, fits ? SKUA_ERR_MEMORY : SKUA_OK);
        return nullptr;
    }
    part->multi = multi;
    part->offset = multi->used;
    struct request *request = request_start(&part->req, REQUEST_MOVING, on_part_done);
    request->into = multi->into;
    if (multi->used)
        request->into.buffer = (char *)multi->into.buffer + multi->used;
    request->into.capacity = room;

    multi->parts++;
    multi->used += round_up(min_size(length, room), PART_ALIGNMENT);
    if (multi->used >= capacity || capacity - multi->used < multi->min_free)
        list_detach(&multi->posted.node.equals);
    return request;
}

struct request *multi_match(skua_epaddr *peer, skua_tag tag, size_t length)
{
    list_each (link, &peer->ep->posted.multis) {
        struct request *request = posted_accepts(posted_of(link), peer, tag)
                                      ? take_part(multi_of(link), length)
                                      : nullptr;
        if (request)
            return request;
    }
    return nullptr;
}

static void take_what_waits(struct multi *multi, const skua_match *match)
{
    skua_ep *ep = multi->ep;
    for (skua_message *message; (message = unexpected_find(&ep->unexpected, match));) {
        struct request *request = take_part(multi, message->length);
        if (!request)
            return;
        unexpected_remove(&ep->unexpected, message);
        mq_receive_message(ep, message, request);
        if (is_withdrawn(multi))
            return;
    }
    skua_err err = mq_check_source(ep, match->source);
    if (err)
        withdraw(multi, err);
}

skua_err skua_mq_irecv_multi(skua_ep *ep, const skua_recv *recv, size_t min_free,
                             skua_arrival *arrival, skua_req *req)
{
    const skua_match *match = &recv->match;
    if (!arrival || (recv->unpack && min_free <= recv->capacity))
        return fail(SKUA_ERR_ARGUMENT, "a buffer for many messages needs a callback, and can be "
                                       "unpacked only if min_free limits it to one");
    struct multi *multi = malloc(sizeof *multi);
    if (!multi)
        return fail(SKUA_ERR_MEMORY, "no memory to post a buffer");
    *multi = (struct multi){
        .posted = { .key = { match->source, match->tag }, .mask = match->mask },
        .ep = ep,
        .request = request_start(req, REQUEST_MOVING, recv->done),
        .into = { recv->buffer, recv->unpack, recv->capacity },
        .min_free = min_free,
        .arrival = arrival,
    };
    ep_enter(ep);
    skua_err err =
        unexpected_find(&ep->unexpected, match) ? SKUA_OK : mq_check_source(ep, match->source);
    if (err) {
        free(multi);
    } else {
        list_append(&ep->posted.multis, &multi->posted.node.equals);
        take_what_waits(multi, match);
    }
    ep_leave(ep);
    return err;
}

bool multi_cancel(skua_ep *ep, const struct request *request)
{
    list_each (link, &ep->posted.multis) {
        if (multi_of(link)->request == request) {
            withdraw(multi_of(link), SKUA_ERR_CANCELLED);
            return true;
        }
    }
    return false;
}

void multi_fail(skua_ep *ep, const skua_epaddr *peer, skua_err err)
{
    list_each (link, &ep->posted.multis)
        if (!peer || posted_of(link)->key.source == peer)
            withdraw(multi_of(link), err);
}
