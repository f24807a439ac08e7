#include "psm/am.h"

#include "psm/outbox.h"
#include <inttypes.h>
#include <stdlib.h>

static_assert((SKUA_AM_HANDLERS & (SKUA_AM_HANDLERS - 1)) == 0, "indexed by mask");

struct skua_token {
    skua_epaddr *source;
    bool may_reply;
};

struct am_head {
    struct frame_am frame;
    uint64_t args[SKUA_AM_MAX_ARGS];
};

void skua_am_register(skua_ep *ep, unsigned index, skua_handler *handler, void *context)
{
    ep_enter(ep);
    ep->handlers[index & (SKUA_AM_HANDLERS - 1)] = (struct handler_entry){ handler, context };
    ep_leave(ep);
}

skua_epaddr *skua_token_source(const skua_token *token)
{
    return token->source;
}

bool skua_token_can_reply(const skua_token *token)
{
    return token->may_reply;
}

/* ---- Receiving ---- */

static COLD void reject(skua_epaddr *peer, unsigned handler)
{
    peer->port->counters[AM_REJECTED]++;
    outbox_post(peer, &(struct frame_head){ .opcode = OP_AM_REJECTED, .value = handler },
                sizeof(struct frame_head));
    explain("peer %016" PRIx64 " called handler %u, which is not registered", peer->epid, handler);
    peer_report(peer, SKUA_ERR_NO_HANDLER);
}

void am_on_rejected(skua_epaddr *peer, uint32_t handler)
{
    explain("peer %016" PRIx64 " has no handler %u", peer->epid, handler);
    peer_report(peer, SKUA_ERR_NO_HANDLER);
}

static OUTLINE void return_credit(skua_epaddr *peer)
{
    outbox_post(peer, &(struct frame_head){ .opcode = OP_AM_CREDIT, .value = peer->am_handled },
                sizeof(struct frame_head));
    peer->am_handled = 0;
}

void am_on_credit(skua_epaddr *peer, uint32_t credit)
{
    if (credit > (int64_t)AM_WINDOW - peer->am_credit)
        peer_sent_garbage(peer, "credit that it did not owe");
    else
        peer->am_credit += (int)credit;
}

static unsigned nargs_of(struct frame_am head)
{
    return head.nargs_and_flag & AM_NARGS_MASK;
}

/* The payload follows args. */
INLINE void run_handler(skua_epaddr *peer, struct frame_am head, const uint64_t *args)
{
    const struct handler_entry *entry = &peer->ep->handlers[head.handler];
    bool is_request = head.nargs_and_flag & AM_MAY_REPLY;
    skua_token token = { .source = peer, .may_reply = is_request };
    count_message(peer, AM_RECEIVED, head.length);
    if (likely(entry->handler))
        entry->handler(&token, args, nargs_of(head), args + nargs_of(head), head.length,
                       entry->context);
    else
        reject(peer, head.handler);
    if (is_request && unlikely(++peer->am_handled == AM_CREDIT_BATCH))
        return_credit(peer);
}

static size_t body_size(struct frame_am head)
{
    return nargs_of(head) * sizeof(uint64_t) + head.length;
}

bool am_on_whole(skua_epaddr *peer, const struct frame_am *frame, size_t size)
{
    struct frame_am head = *frame;
    if (unlikely(size - sizeof head != body_size(head) || nargs_of(head) > SKUA_AM_MAX_ARGS))
        return false;
    run_handler(peer, head, (const uint64_t *)(frame + 1));
    return true;
}

/* A message that comes in several frames, or while the application is away. */
struct gathered {
    struct task task;
    skua_epaddr *peer;
    uint8_t links_had;
    struct frame_am head;
    uint64_t args[];
};

static void store_gathered(const struct inbound *inbound, const void *bytes, size_t size)
{
    struct gathered *gathered = inbound->target;
    copy_bytes((char *)gathered->args + inbound->offset, bytes, size);
}

static void run_held(struct task *task)
{
    struct gathered *held = container_of(task, struct gathered, task);
    skua_epaddr *peer = held->peer;
    /* A later connection expects neither the reply nor its credit. */
    if (held->links_had != peer->links_had)
        held->head.nargs_and_flag &= AM_NARGS_MASK;
    if (!peer->disconnected)
        run_handler(peer, held->head, held->args);
    peer_unref(peer);
    free(held);
}

static void finish_gathered(skua_epaddr *peer, const struct inbound *inbound, skua_err err)
{
    struct gathered *gathered = inbound->target;
    skua_ep *ep = peer->ep;
    if (!err && ep->away) {
        gathered->peer = peer;
        gathered->links_had = peer->links_had;
        peer->references++;
        helper_count_held(&ep->helper, inbound->length);
        ep_defer(ep, &gathered->task, run_held);
        return;
    }
    if (!err)
        run_handler(peer, gathered->head, gathered->args);
    free(gathered);
}

void am_on_first(skua_epaddr *peer, const struct frame_am *frame, size_t size)
{
    static const struct inbound_ops gather = { store_gathered, finish_gathered };
    struct frame_am head = *frame;
    if (nargs_of(head) > SKUA_AM_MAX_ARGS || head.length > SKUA_AM_MAX_PAYLOAD) {
        peer_sent_garbage(peer, "an active message past the limits");
        return;
    }
    struct gathered *gathered = malloc(sizeof *gathered + body_size(head));
    if (!gathered) {
        explain("no memory to gather an active message");
        peer_condemn(peer, SKUA_ERR_MEMORY);
        return;
    }
    gathered->head = head;
    struct inbound inbound = { &gather, gathered, .length = body_size(head) };
    inbound_start(peer, &inbound, frame + 1, size - sizeof head);
}

/* ---- Sending ---- */

INLINE bool is_valid(const skua_am *am)
{
    return am->nargs <= SKUA_AM_MAX_ARGS && am->length <= SKUA_AM_MAX_PAYLOAD &&
           am->flags <= (SKUA_AM_NO_REPLY | SKUA_AM_NO_COPY);
}

static COLD skua_err explain_invalid(const skua_am *am)
{
    if (am->nargs > SKUA_AM_MAX_ARGS)
        return fail(SKUA_ERR_ARGUMENT, "%u arguments are more than the limit of %d", am->nargs,
                    SKUA_AM_MAX_ARGS);
    if (am->length > SKUA_AM_MAX_PAYLOAD)
        return fail(SKUA_ERR_ARGUMENT, "a payload of %zu bytes is past the limit of %d", am->length,
                    SKUA_AM_MAX_PAYLOAD);
    return fail(SKUA_ERR_ARGUMENT, "unknown active message flags %#x", am->flags);
}

INLINE size_t head_size(const skua_am *am)
{
    return sizeof(struct frame_am) + am->nargs * sizeof *am->args;
}

INLINE void write_head(struct am_head *head, const skua_am *am, bool may_reply)
{
    unsigned nargs = am->nargs;
    head->frame = (struct frame_am){
        .opcode = OP_AM,
        .handler = (uint8_t)(am->handler & (SKUA_AM_HANDLERS - 1)),
        .nargs_and_flag = (uint8_t)(nargs | (may_reply ? AM_MAY_REPLY : 0)),
        .length = (uint32_t)am->length,
    };
    /* Word by word, as the caller has just written them: a wider load would stall. */
    const volatile uint64_t *args = am->args;
    for (unsigned i = 0; i < nargs; i++)
        head->args[i] = args[i];
}

INLINE void count_sent(skua_epaddr *to, const skua_am *am, bool may_reply)
{
    count_message(to, AM_SENT, am->length);
    if (may_reply)
        to->am_credit--;
}

INLINE bool send_in_one_frame(skua_epaddr *to, const skua_am *am, bool may_reply)
{
    struct ptl_link *link = to->clear;
    size_t payload_at = head_size(am), length = am->length;
    char *frame = likely(link) ? reserve_whole(link, payload_at + length) : nullptr;
    if (unlikely(!frame))
        return false;
    write_head((struct am_head *)frame, am, may_reply);
    fill_with_bytes(to, frame + payload_at, am->payload, length);
    link_commit(link, payload_at + length);
    count_sent(to, am, may_reply);
    return true;
}

INLINE bool has_credit(const skua_epaddr *to, bool may_reply)
{
    return !may_reply || to->am_credit > 0;
}

static bool credit_came(void *peer)
{
    const skua_epaddr *to = peer;
    return to->error || has_credit(to, true);
}

/* Waits with the endpoint unlocked. With no time limit, and the lock held once, it cannot fail. */
static void wait_for(skua_ep *ep, bool (*ready)(void *arg), void *arg)
{
    ep_leave(ep);
    skua_wait(ep, ready, arg, SKUA_FOREVER);
    ep_enter(ep);
}

struct awaited {
    struct outgoing out;
    bool ended;
    skua_err err;
};

static void awaited_sent(UNUSED skua_epaddr *peer, struct outgoing *out, skua_err err)
{
    struct awaited *awaited = container_of(out, struct awaited, out);
    awaited->ended = true;
    awaited->err = err;
}

static bool has_ended(void *awaited)
{
    return ((const struct awaited *)awaited)->ended;
}

/* Sends in as many frames as it takes. What the link refuses is waited for, or else queued. */
static skua_err send_in_turn(skua_epaddr *to, const skua_am *am, bool may_reply, bool may_wait,
                             struct completion *completion)
{
    struct am_head head;
    write_head(&head, am, may_reply);
    struct awaited awaited = { .out = {
                                   .head = &head,
                                   .head_size = (uint32_t)head_size(am),
                                   .frame_size = to->link->stream_frame,
                                   .body.data = am->payload,
                                   .length = am->length,
                                   .sent = awaited_sent,
                               } };
    count_sent(to, am, may_reply);
    if (!outbox_try(to, &awaited.out)) {
        if (!may_wait)
            return outbox_queue_copy(to, &awaited.out, am->flags & SKUA_AM_NO_COPY, completion);
        outbox_queue(to, &awaited.out);
        wait_for(to->ep, has_ended, &awaited);
        if (awaited.err)
            return peer_failure(to, awaited.err);
    }
    completion_queue(completion, SKUA_OK);
    return SKUA_OK;
}

static skua_err send_in_general(skua_epaddr *to, const skua_am *am, bool may_reply, bool unlocked)
{
    skua_ep *ep = to->ep;
    bool may_wait = unlocked && !(am->flags & SKUA_AM_NO_COPY);
    if (!is_valid(am))
        return explain_invalid(am);
    if (may_wait && !has_credit(to, may_reply))
        wait_for(ep, credit_came, to);
    if (to->error)
        return peer_failure(to, to->error);

    struct completion *completion = nullptr;
    if (am->done) {
        completion = pool_get(&ep->completion_pool);
        if (!completion)
            return fail(SKUA_ERR_MEMORY, "no memory for a completion callback");
        *completion = (struct completion){ .ep = ep, .done = am->done, .context = am->context };
    }
    if (send_in_one_frame(to, am, may_reply)) {
        completion_queue(completion, SKUA_OK);
        return SKUA_OK;
    }
    skua_err err = send_in_turn(to, am, may_reply, may_wait, completion);
    if (err && completion)
        pool_put(&ep->completion_pool, completion);
    return err;
}

/* During a wait, a handler or on_error may disconnect the peer. */
static OUTLINE skua_err send_slowly(skua_epaddr *to, const skua_am *am, bool may_reply,
                                    bool unlocked)
{
    to->references++;
    skua_err err = send_in_general(to, am, may_reply, unlocked);
    peer_unref(to);
    return err;
}

INLINE skua_err send(skua_epaddr *to, const skua_am *am, bool may_reply, bool unlocked)
{
    if (likely(is_valid(am) && !am->done && has_credit(to, may_reply) &&
               send_in_one_frame(to, am, may_reply)))
        return SKUA_OK;
    return send_slowly(to, am, may_reply, unlocked);
}

FLATTEN skua_err skua_am_request(skua_epaddr *to, const skua_am *am)
{
    skua_ep *ep = to->ep;
    bool held = ep_enter(ep);
    skua_err err = send(to, am, !(am->flags & SKUA_AM_NO_REPLY), !held);
    ep_leave(ep);
    return err;
}

FLATTEN skua_err skua_am_reply(skua_token *token, const skua_am *am)
{
    if (unlikely(!token->may_reply))
        return fail(SKUA_ERR_NO_REPLY, "this message takes no reply, or has had one");
    skua_err err = send(token->source, am, false, false);
    token->may_reply = err;
    return err;
}
