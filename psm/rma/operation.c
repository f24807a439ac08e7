/* The life of a one-sided operation at its initiator: which way it goes, and how it ends. */
#include "psm/rma/rma.h"

enum {
    /* Below these, frames cost less than a read or write for each block, or than a signal that must
     * wait for its write to end. */
    LEAST_GRANTED_BLOCK = 2 * KIB,
    LEAST_GRANTED_BEFORE_SIGNAL = 16 * KIB,
    /* A shorter source is cheaper to copy than to lend. */
    LEAST_LENT = 64 * KIB,
    /* Past this many operations to one peer, a blocking call waits even if its source is copied. */
    MOST_LIVE = 256,
};

struct operation {
    struct list live_link;
    struct list turn_link; /* In a view's waiting, or in the peer's answers_due. */
    uint64_t serial;
    struct rma_peer *rma;
    struct request *request; /* nullptr if a flush is to tell. */
    enum ending ending;
    bool confirms; /* Its answer stands for earlier frames too, which asked for none. */
    struct job job;
    union {
        struct {
            struct outgoing out;
            bool sent;
            enum verdict verdict;
            struct loans loans;
            skua_status answer; /* If it came before the loans were back. */
        };
        struct {
            struct ptl_op ptl_op;
            size_t in_flight;
            bool failed;
        };
    };
    char copy[SKUA_RMA_COPIED];
};

const size_t operation_size = sizeof(struct operation);

/* ---- Ending ---- */

static void finish(struct operation *op, skua_err err, skua_tag cause)
{
    struct rma_peer *rma = op->rma;
    skua_ep *ep = rma->peer->ep;
    if (op->request) {
        op->request->status.tag = cause;
        request_complete(ep, op->request, err);
    } else if (err) {
        flush_note_failure(rma, err, cause);
    }
    list_remove(&op->live_link);
    list_remove(&op->turn_link);
    rma->live_count--;
    pool_put(&ep->rma.operation_pool, op);
}

static void succeed(struct operation *op)
{
    finish(op, SKUA_OK, (skua_tag){});
}

static void release_source(struct operation *op)
{
    if (op->request && op->ending == WHEN_SOURCE_IS_FREE) {
        request_complete(op->rma->peer->ep, op->request, SKUA_OK);
        op->request = nullptr;
    }
}

static struct operation *live_at(const struct list *link)
{
    return container_of(link, struct operation, live_link);
}

void operations_fail(struct rma_peer *rma, skua_err err)
{
    /* skua_disconnect itself tells whether the frames have gone. */
    bool in_doubt = rma->unconfirmed && !rma->peer->disconnected;
    rma->unconfirmed = false;
    list_each (link, &rma->live) {
        in_doubt |= live_at(link)->confirms;
        finish(live_at(link), err, (skua_tag){});
    }
    if (in_doubt)
        flush_note_failure(rma, err, (skua_tag){});
}

bool operations_are_past(const struct rma_peer *rma, uint64_t serial)
{
    return list_empty(&rma->live) || live_at(rma->live.next)->serial > serial;
}

/* ---- In frames ---- */

/* Sends one frame that asks for no answer, if the link takes it now. */
static bool post(struct rma_peer *rma, const struct job *job)
{
    struct ptl_link *link = rma->peer->clear;
    size_t head_size = access_head_size(&job->access), payload = access_payload(&job->access);
    char *frame =
        link && payload < link->stream_frame ? reserve_whole(link, head_size + payload) : nullptr;
    if (!frame)
        return false;
    copy_bytes(frame, &job->access, head_size);
    fill_with_blocks(rma->peer, frame + head_size, &job->source, payload);
    link->unhurried = job->unhurried;
    link_commit(link, head_size + payload);
    link->unhurried = false;
    return true;
}

static void on_sent(UNUSED skua_epaddr *peer, struct outgoing *out, skua_err err)
{
    struct operation *op = container_of(out, struct operation, out);
    op->sent = true;
    if (!err)
        release_source(op);
}

/* Ends an operation that has had its answer, once the link has let go of its source. */
static void finish_answered(struct operation *op, skua_err err, skua_tag cause)
{
    op->answer = (skua_status){ .tag = cause, .error = err };
    list_detach(&op->turn_link);
    if (!op->loans.count)
        finish(op, err, cause);
}

static void on_loan_returned(struct ptl_op *ptl_op, UNUSED bool succeeded)
{
    struct operation *op = container_of(ptl_op, struct operation, loans.op);
    if (!--op->loans.count && list_empty(&op->turn_link))
        finish(op, op->answer.error, op->answer.tag);
}

/* Where the caller waits for the answer anyway, and that is empty. */
static bool may_lend(const struct operation *op)
{
    const struct frame_access *access = &op->job.access;
    return op->ending == WHEN_COMPLETE && access->blocks == 1 && access->length >= LEAST_LENT &&
           !access_result(access) && access_payload(access);
}

static void go_in_frames(struct operation *op)
{
    struct rma_peer *rma = op->rma;
    skua_epaddr *peer = rma->peer;
    struct frame_access *access = &op->job.access;
    access->flags |= ACCESS_WANTS_ANSWER;
    list_append(&rma->answers_due, &op->turn_link);
    op->confirms = rma->unconfirmed;
    rma->unconfirmed = false;
    op->sent = false;
    op->loans = (struct loans){ .op.done = on_loan_returned };
    if (!post(rma, &op->job)) {
        op->out = (struct outgoing){
            .head = access,
            .head_size = (uint32_t)access_head_size(access),
            .frame_size = peer->link->stream_frame,
            .body = user_data_in(&op->job.source, access_payload(access)),
            .length = access_payload(access),
            .sent = on_sent,
        };
        if (may_lend(op))
            op->out.loans = &op->loans;
        if (!outbox_try(peer, &op->out)) {
            outbox_queue(peer, &op->out);
            return;
        }
    }
    on_sent(peer, &op->out, SKUA_OK);
}

/* The operation that an answer is for, or nullptr if the peer is now lost. */
static struct operation *answered(skua_epaddr *peer)
{
    struct rma_peer *rma = peer->rma;
    struct operation *op = rma && !list_empty(&rma->answers_due)
                               ? container_of(rma->answers_due.next, struct operation, turn_link)
                               : nullptr;
    if (op && op->sent)
        return op;
    peer_sent_garbage(peer, "an answer to nothing");
    return nullptr;
}

void operation_on_answer(skua_epaddr *peer, const struct frame_head *frame, size_t size)
{
    struct operation *op = answered(peer);
    size -= sizeof *frame;
    if (op && size != access_result(&op->job.access)) {
        peer_sent_garbage(peer, "an answer of the wrong length");
    } else if (op) {
        blocks_unpack(&op->job.result, 0, frame + 1, size);
        finish_answered(op, SKUA_OK, (skua_tag){});
    }
}

static bool is_refusal(skua_epaddr *peer, uint32_t verdict)
{
    if (verdict > ALLOWED && verdict < VERDICTS)
        return true;
    peer_sent_garbage(peer, "an unknown verdict");
    return false;
}

static void store_answer(const struct inbound *inbound, const void *bytes, size_t size)
{
    struct operation *op = inbound->target;
    if (size && inbound->offset + size == inbound->length)
        op->verdict = ((const uint8_t *)bytes)[--size];
    blocks_unpack(&op->job.result, inbound->offset, bytes, size);
}

static void finish_answer(skua_epaddr *peer, const struct inbound *inbound, skua_err err)
{
    struct operation *op = inbound->target;
    if (!err && !op->verdict)
        finish_answered(op, SKUA_OK, (skua_tag){});
    else if (!err && is_refusal(peer, op->verdict))
        finish_answered(op, SKUA_ERR_ACCESS, refusal(op->job.access.key, op->verdict));
}

void operation_on_long_answer(skua_epaddr *peer, const struct frame_head *frame, size_t size)
{
    static const struct inbound_ops answer = { store_answer, finish_answer };
    struct operation *op = answered(peer);
    if (op)
        inbound_start(
            peer, &(struct inbound){ &answer, op, .length = access_result(&op->job.access) + 1 },
            frame + 1, size - sizeof *frame);
}

void operation_on_refusal(skua_epaddr *peer, const struct frame_transfer *frame)
{
    const struct frame_transfer said = *frame;
    if (!is_refusal(peer, said.head.value))
        return;
    skua_tag cause = refusal(said.id, said.head.value);
    struct operation *op = said.head.flags & ACCESS_WANTS_ANSWER ? answered(peer) : nullptr;
    if (op)
        finish_answered(op, SKUA_ERR_ACCESS, cause);
    else if (peer->rma && !peer->error)
        flush_note_failure(peer->rma, SKUA_ERR_ACCESS, cause);
}

/* ---- By the transport's reads and writes ---- */

/* After a failure, frames either do it all again or bring the reason. */
static void on_moved(struct ptl_op *ptl_op, bool succeeded)
{
    struct operation *op = container_of(ptl_op, struct operation, ptl_op);
    struct frame_access *access = &op->job.access;
    op->failed |= !succeeded;
    if (--op->in_flight)
        return;
    if (!op->failed) {
        op->rma->peer->port->counters[access->opcode == OP_PUT ? BYTES_WRITTEN : BYTES_READ] +=
            access->length * access->blocks;
        if (!(access->flags & ACCESS_SIGNALS)) {
            succeed(op);
            return;
        }
        access->length = 0;
    }
    go_in_frames(op);
}

static void go_by_transport(struct operation *op, const struct view *view)
{
    struct ptl_link *link = op->rma->peer->link;
    const struct frame_access *access = &op->job.access;
    bool is_put = access->opcode == OP_PUT;
    const struct blocks *local = is_put ? &op->job.source : &op->job.result;
    op->ptl_op.done = on_moved;
    op->failed = false;
    op->in_flight = access->blocks + 1;
    for (size_t i = 0; i < access->blocks; i++) {
        const struct ptl_span span = { block_at(local, i), access->length, &view->granted,
                                       access->offset + i * (uint64_t)access->stride };
        (is_put ? link->ops->write : link->ops->read)(link, &span, &op->ptl_op);
    }
    on_moved(&op->ptl_op, true);
}

/* ---- By loads and stores ---- */

static void go_directly(const struct job *job, const struct view *view, const struct view *signal)
{
    const struct frame_access *access = &job->access;
    const struct blocks remote = access_blocks(&view->bounds, access);
    if (access->opcode == OP_ATOMIC)
        atomic_apply_all(remote.base, access->type, access->op, access->length, job->source.base,
                         job->result.base);
    else if (access->opcode == OP_PUT)
        blocks_copy(&remote, &job->source, access->blocks);
    else
        blocks_copy(&job->result, &remote, access->blocks);
    if (signal)
        access_raise_signal(&signal->bounds, access);
}

/* ---- Choosing ---- */

struct way {
    enum { IN_FRAMES, AFTER_ASKING, DIRECTLY, BY_TRANSPORT } kind;
    struct view *view, *signal;
};

static bool suits_transport(const struct frame_access *access)
{
    return access->opcode != OP_ATOMIC && access->length &&
           (access->blocks == 1 || access->length >= LEAST_GRANTED_BLOCK) &&
           (!(access->flags & ACCESS_SIGNALS) ||
            access->length * access->blocks >= LEAST_GRANTED_BEFORE_SIGNAL);
}

static struct way choose_way(struct rma_peer *rma, const struct frame_access *access)
{
    struct view *view = access->opcode == OP_SYNC ? nullptr : view_get(rma, access->key);
    bool signals = access->flags & ACCESS_SIGNALS;
    if (!view || view->state == VIEW_FRAMES)
        return (struct way){ .kind = IN_FRAMES };
    if (view->state == VIEW_ASKED)
        return (struct way){ AFTER_ASKING, view, nullptr };
    struct view *signal = signals ? view_get(rma, access->signal_key) : nullptr;
    if (signal && signal->state == VIEW_ASKED)
        return (struct way){ AFTER_ASKING, signal, nullptr };

    if (judge_access(&view->bounds, access) ||
        (signals && (!signal || judge_signal(&signal->bounds, access))))
        return (struct way){ .kind = IN_FRAMES };
    if (view_is_open(view) && (!signal || view_is_open(signal)))
        return (struct way){ DIRECTLY, view, signal };
    bool granted = view->state == VIEW_GRANTED && suits_transport(access);
    return (struct way){ granted ? BY_TRANSPORT : IN_FRAMES, view, nullptr };
}

static void go(struct operation *op, struct way way)
{
    switch (way.kind) {
    case IN_FRAMES:
        go_in_frames(op);
        break;
    case AFTER_ASKING:
        list_append(&way.view->waiting, &op->turn_link);
        break;
    case DIRECTLY:
        go_directly(&op->job, way.view, way.signal);
        succeed(op);
        break;
    case BY_TRANSPORT:
        go_by_transport(op, way.view);
        break;
    }
}

void operations_resume(struct list *waiting, bool in_frames)
{
    list_each (link, waiting) {
        struct operation *op = container_of(link, struct operation, turn_link);
        list_detach(link);
        go(op,
           in_frames ? (struct way){ .kind = IN_FRAMES } : choose_way(op->rma, &op->job.access));
    }
}

/* ---- Starting ---- */

static struct request *start_request(skua_epaddr *peer, const struct job *job, skua_req *req,
                                     skua_done *done)
{
    if (!req)
        return nullptr;
    size_t length = job->access.length * job->access.blocks;
    struct request *request = request_start(req, REQUEST_MOVING, done);
    status_set(&request->status, peer, (skua_tag){}, length, length);
    return request;
}

static void set_up(struct operation *op, struct rma_peer *rma, const struct job *job)
{
    op->rma = rma;
    op->serial = ++rma->peer->ep->rma.serial;
    op->job = *job;
    op->confirms = false;
    list_init(&op->turn_link);
    list_append(&rma->live, &op->live_link);
    rma->live_count++;
    flush_note_peer(rma);

    size_t payload = access_payload(&job->access);
    if (payload > sizeof op->copy)
        return;
    blocks_pack(&op->job.source, 0, op->copy, payload);
    op->job.source.base = op->copy;
    op->job.source.stride = (ptrdiff_t)job->source.length;
    if (rma->live_count <= MOST_LIVE)
        release_source(op);
}

/* Does a job at once, if nothing about it need be remembered. */
static bool do_at_once(struct rma_peer *rma, const struct job *job, struct way way,
                       bool wants_answer)
{
    if (way.kind == DIRECTLY) {
        go_directly(job, way.view, way.signal);
        return true;
    }
    if (way.kind != IN_FRAMES || wants_answer || !post(rma, job))
        return false;
    rma->unconfirmed = true;
    flush_note_peer(rma);
    return true;
}

skua_err operation_start(skua_epaddr *peer, const struct job *job, skua_req *req, skua_done *done,
                         enum ending ending)
{
    skua_ep *ep = peer->ep;
    skua_err err = unlikely(peer->error) ? peer_failure(peer, peer->error) : rma_peer_need(peer);
    if (unlikely(err))
        return err;
    struct rma_peer *rma = peer->rma;
    struct way way = choose_way(rma, &job->access);
    bool wants_answer = (req && ending == WHEN_COMPLETE) || job->access.flags & ACCESS_FETCHES ||
                        job->access.opcode == OP_SYNC;
    if (do_at_once(rma, job, way, wants_answer)) {
        if (req)
            request_complete(ep, start_request(peer, job, req, done), SKUA_OK);
        return SKUA_OK;
    }
    struct operation *op = pool_get(&ep->rma.operation_pool);
    if (unlikely(!op))
        return fail(SKUA_ERR_MEMORY, "no memory for a one-sided operation");
    op->request = start_request(peer, job, req, done);
    op->ending = ending;
    set_up(op, rma, job);
    go(op, way);
    return SKUA_OK;
}
