/* Serves one-sided operations that come in frames. Answers leave in the order of the requests.
 *
 * A region may be freed between any two frames, so each frame has the access judged anew. */
#include "psm/rma/rma.h"
#include <stdlib.h>

struct ruling {
    enum verdict verdict;
    uint64_t key; /* The one at fault. */
    skua_mem *data, *signal;
};

static bool covers(const skua_mem *mem, uint64_t offset, uint64_t length)
{
    return likely(!mem->opts.covers) || mem->opts.covers(mem->opts.context, offset, length);
}

/* From the lowest byte to the highest, as one question. */
static bool covers_access(const skua_mem *mem, const struct frame_access *access)
{
    int64_t reach = access->stride * (int64_t)(access->blocks - 1);
    return covers(mem, access->offset + (uint64_t)(reach < 0 ? reach : 0),
                  access->length + (reach < 0 ? -(uint64_t)reach : (uint64_t)reach));
}

static struct ruling rule_on(skua_ep *ep, const struct frame_access *access)
{
    skua_mem *mem = keys_find(&ep->rma.regions, access->key);
    struct ruling ruling = { mem ? judge_access(&mem->bounds, access) : NO_SUCH_KEY, access->key,
                             mem, nullptr };
    if (!ruling.verdict && !covers_access(mem, access))
        ruling.verdict = OUT_OF_BOUNDS;
    if (ruling.verdict || !(access->flags & ACCESS_SIGNALS))
        return ruling;
    ruling.key = access->signal_key;
    ruling.signal = mem = keys_find(&ep->rma.regions, access->signal_key);
    ruling.verdict = mem ? judge_signal(&mem->bounds, access) : NO_SUCH_KEY;
    if (!ruling.verdict && !covers(mem, access->signal_offset, sizeof access->signal_value))
        ruling.verdict = OUT_OF_BOUNDS;
    return ruling;
}

static struct lasting_access begin_lasting(skua_ep *ep, const struct frame_access *access,
                                           enum verdict verdict)
{
    return (struct lasting_access){ *access, ep->rma.regions_made, verdict };
}

static bool is_newer(const skua_mem *mem, const struct lasting_access *lasting)
{
    return mem && mem->serial > lasting->newest_region;
}

static struct ruling rule_again(skua_ep *ep, struct lasting_access *lasting)
{
    struct ruling ruling = rule_on(ep, &lasting->access);
    if (is_newer(ruling.data, lasting) || is_newer(ruling.signal, lasting))
        ruling.verdict = NO_SUCH_KEY;
    ruling.verdict = lasting->verdict = lasting->verdict ? lasting->verdict : ruling.verdict;
    return ruling;
}

/* Once the access has done all that it does to the memory. */
static void count(skua_mem *mem, const struct frame_access *access)
{
    if (likely(!(mem->opts.flags & SKUA_MEM_COUNTED)))
        return;
    mem->writes +=
        access->opcode == OP_PUT || (access->opcode == OP_ATOMIC && access->op != SKUA_OP_READ);
    mem->reads += (access->flags & ACCESS_FETCHES) != 0;
}

/* ---- Answers ---- */

/* Ends an access that has no bytes to bring back. */
static void conclude(skua_epaddr *peer, const struct frame_access *access, struct ruling ruling)
{
    if (unlikely(ruling.verdict)) {
        const struct frame_transfer refusal = {
            { OP_REFUSAL, access->flags & ACCESS_WANTS_ANSWER, ruling.verdict }, ruling.key
        };
        outbox_post(peer, &refusal, sizeof refusal);
    } else if (access->flags & ACCESS_WANTS_ANSWER) {
        outbox_post(peer, &(struct frame_head){ .opcode = OP_ANSWER }, sizeof(struct frame_head));
    }
}

/* Room for the bytes of an answer that can leave now in one frame, or nullptr. */
static char *reserve_answer(skua_epaddr *peer, size_t size)
{
    struct ptl_link *link = peer->clear;
    struct frame_head *head =
        link && size < link->stream_frame ? reserve_whole(link, sizeof *head + size) : nullptr;
    if (!head)
        return nullptr;
    *head = (struct frame_head){ .opcode = OP_ANSWER };
    return (char *)(head + 1);
}

static void commit_answer(skua_epaddr *peer, size_t size)
{
    link_commit(peer->link, sizeof(struct frame_head) + size);
}

/* An answer that waits for the link. A get's bytes are read only as they leave, so its verdict
 * comes behind them. */
struct long_answer {
    struct outgoing out;
    skua_ep *ep;
    struct lasting_access lasting;
    alignas(8) char elements[]; /* An atomic's operands, and then its old values. */
};

static struct long_answer *long_answer_new(skua_epaddr *peer, const struct frame_access *access)
{
    size_t room =
        access->opcode == OP_ATOMIC ? max_size(access_payload(access), access_result(access)) : 0;
    struct long_answer *answer = malloc(sizeof *answer + room);
    if (answer) {
        *answer = (struct long_answer){ .ep = peer->ep,
                                        .lasting = begin_lasting(peer->ep, access, ALLOWED) };
    } else {
        explain("no memory to serve a one-sided operation");
        peer_condemn(peer, SKUA_ERR_MEMORY);
    }
    return answer;
}

static size_t pack_answer(void *data, size_t offset, void *out, size_t size)
{
    struct long_answer *answer = data;
    const struct frame_access *access = &answer->lasting.access;
    size_t bytes = min_size(size, access_result(access) - offset);
    if (access->opcode == OP_ATOMIC) {
        copy_bytes(out, answer->elements + offset, bytes);
    } else if (bytes || !offset) {
        struct ruling ruling = rule_again(answer->ep, &answer->lasting);
        if (ruling.verdict) {
            memset(out, 0, bytes);
        } else {
            struct blocks from = access_blocks(&ruling.data->bounds, access);
            blocks_pack(&from, offset, out, bytes);
            if (offset + bytes == access_result(access))
                count(ruling.data, access);
        }
    }
    if (bytes < size)
        ((uint8_t *)out)[bytes] = (uint8_t)answer->lasting.verdict;
    return size;
}

static void answer_sent(UNUSED skua_epaddr *peer, struct outgoing *out, UNUSED skua_err err)
{
    free(container_of(out, struct long_answer, out));
}

static void send_long_answer(skua_epaddr *peer, struct long_answer *answer)
{
    static const struct frame_head head = { .opcode = OP_LONG_ANSWER };
    answer->out = (struct outgoing){
        .head = &head,
        .head_size = sizeof head,
        .frame_size = peer->link->stream_frame,
        .body = { answer, pack_answer },
        .length = access_result(&answer->lasting.access) + 1,
        .sent = answer_sent,
    };
    if (outbox_try(peer, &answer->out))
        free(answer);
    else
        outbox_queue(peer, &answer->out);
}

/* ---- Gets ---- */

static void serve_get(skua_epaddr *peer, const struct frame_access *access, struct ruling ruling)
{
    size_t size = access_result(access);
    char *room = reserve_answer(peer, size);
    if (room) {
        struct blocks from = access_blocks(&ruling.data->bounds, access);
        fill_with_blocks(peer, room, &from, size);
        count(ruling.data, access);
        commit_answer(peer, size);
        return;
    }
    struct long_answer *answer = long_answer_new(peer, access);
    if (answer)
        send_long_answer(peer, answer);
}

/* ---- Puts, and atomics that fetch nothing ---- */

static void apply(const skua_mem *mem, const struct frame_access *access, size_t offset,
                  const char *operands, size_t length)
{
    char *elements = access_blocks(&mem->bounds, access).base + offset;
    if (mem->opts.flags & SKUA_MEM_NO_OWNER_ATOMICS)
        atomic_apply_alone(elements, access->type, access->op, length, operands);
    else
        atomic_apply_all(elements, access->type, access->op, length, operands, nullptr);
}

/* A frame may end within an operand. */
static void apply_arriving(struct rma_peer *rma, const skua_mem *mem, size_t offset,
                           const char *bytes, size_t size)
{
    const struct frame_access *access = &rma->arriving.access;
    size_t width = type_size(access->type), had = offset % width;
    size_t rest = had ? min_size(width - had, size) : 0;
    memcpy(rma->split_operand + had, bytes, rest);
    if (had + rest == width)
        apply(mem, access, offset - had, rma->split_operand, width);
    size_t whole = (size - rest) / width * width;
    apply(mem, access, offset + rest, bytes + rest, whole);
    memcpy(rma->split_operand, bytes + rest + whole, size - rest - whole);
}

static void put_bytes(const skua_mem *mem, const struct frame_access *access, size_t offset,
                      const void *bytes, size_t size)
{
    struct blocks to = access_blocks(&mem->bounds, access);
    blocks_unpack(&to, offset, bytes, size);
}

static void end_update(skua_epaddr *peer, const struct frame_access *access, struct ruling ruling)
{
    if (!ruling.verdict && ruling.signal)
        access_raise_signal(&ruling.signal->bounds, access);
    if (!ruling.verdict && ruling.signal && ruling.signal != ruling.data)
        count(ruling.signal, access);
    if (!ruling.verdict)
        count(ruling.data, access);
    conclude(peer, access, ruling);
}

static void store_update(const struct inbound *inbound, const void *bytes, size_t size)
{
    struct rma_peer *rma = inbound->target;
    struct ruling ruling = rule_again(rma->peer->ep, &rma->arriving);
    if (ruling.verdict)
        return;
    if (rma->arriving.access.opcode == OP_PUT)
        put_bytes(ruling.data, &rma->arriving.access, inbound->offset, bytes, size);
    else
        apply_arriving(rma, ruling.data, inbound->offset, bytes, size);
}

static void finish_update(skua_epaddr *peer, const struct inbound *inbound, skua_err err)
{
    struct rma_peer *rma = inbound->target;
    if (!err)
        end_update(peer, &rma->arriving.access, rule_again(rma->peer->ep, &rma->arriving));
}

/* Also swallows the payload of any access that is refused. */
static void serve_update(skua_epaddr *peer, const struct frame_access *access, struct ruling ruling,
                         const void *bytes, size_t size)
{
    static const struct inbound_ops update = { store_update, finish_update };
    size_t payload = access_payload(access);
    if (likely(size == payload)) {
        if (!ruling.verdict && access->opcode == OP_PUT)
            put_bytes(ruling.data, access, 0, bytes, size);
        else if (!ruling.verdict)
            apply(ruling.data, access, 0, bytes, access->length);
        end_update(peer, access, ruling);
        return;
    }
    struct rma_peer *rma = rma_peer_for_frame(peer);
    if (!rma)
        return;
    rma->arriving = begin_lasting(peer->ep, access, ruling.verdict);
    inbound_start(peer, &(struct inbound){ &update, rma, .length = payload }, bytes, size);
}

/* ---- Atomics that fetch ---- */

static void exchange(skua_mem *mem, const struct frame_access *access, const char *operands,
                     char *fetched)
{
    atomic_apply_all(access_blocks(&mem->bounds, access).base, access->type, access->op,
                     access->length, operands, fetched);
    count(mem, access);
}

static void store_operands(const struct inbound *inbound, const void *bytes, size_t size)
{
    struct long_answer *answer = inbound->target;
    copy_bytes(answer->elements + inbound->offset, bytes, size);
}

static void finish_exchange(skua_epaddr *peer, const struct inbound *inbound, skua_err err)
{
    struct long_answer *answer = inbound->target;
    struct ruling ruling = rule_again(peer->ep, &answer->lasting);
    if (!err && !ruling.verdict) {
        exchange(ruling.data, &answer->lasting.access, answer->elements, answer->elements);
        send_long_answer(peer, answer);
        return;
    }
    if (!err)
        conclude(peer, &answer->lasting.access, ruling);
    free(answer);
}

static void serve_exchange(skua_epaddr *peer, const struct frame_access *access, skua_mem *mem,
                           const void *bytes, size_t size)
{
    static const struct inbound_ops gather = { store_operands, finish_exchange };
    size_t payload = access_payload(access);
    char *room = size == payload ? reserve_answer(peer, access->length) : nullptr;
    if (likely(room)) {
        exchange(mem, access, bytes, room);
        commit_answer(peer, access->length);
        return;
    }
    struct long_answer *answer = long_answer_new(peer, access);
    if (answer)
        inbound_start(peer, &(struct inbound){ &gather, answer, .length = payload }, bytes, size);
}

/* ---- Any access ---- */

/* Returns the size of the header, or 0 if it is malformed. */
static size_t read_access(struct frame_access *access, const char *frame, size_t size)
{
    memcpy(access, frame, SHORT_ACCESS);
    if (likely(!(access->flags & ACCESS_LONG))) {
        access->blocks = 1;
        access->stride = 0;
        if (access->flags & ACCESS_SIGNALS)
            return 0;
    } else if (size >= sizeof *access) {
        memcpy(&access->blocks, frame + SHORT_ACCESS, sizeof *access - SHORT_ACCESS);
    } else {
        return 0;
    }
    if (!access_is_sound(access))
        return 0;
    size_t head_size = access_head_size(access), payload = access_payload(access);
    bool may_be_split = head_size + payload > PTL_MIN_FRAME;
    return size - head_size == payload || (may_be_split && size - head_size < payload) ? head_size
                                                                                       : 0;
}

void target_on_access(skua_epaddr *peer, enum opcode opcode, const void *frame, size_t size)
{
    struct frame_access access;
    size_t head_size = read_access(&access, frame, size);
    if (unlikely(!head_size || access.opcode != opcode)) {
        peer_sent_garbage(peer, "a malformed one-sided operation");
        return;
    }
    if (access.opcode == OP_SYNC) {
        conclude(peer, &access, (struct ruling){ ALLOWED });
        return;
    }
    const char *bytes = (const char *)frame + head_size;
    size -= head_size;
    struct ruling ruling = rule_on(peer->ep, &access);
    peer->port->counters[ONE_SIDED_SERVED]++;
    if (ruling.verdict || !(access.flags & ACCESS_FETCHES))
        serve_update(peer, &access, ruling, bytes, size);
    else if (access.opcode == OP_ATOMIC)
        serve_exchange(peer, &access, ruling.data, bytes, size);
    else
        serve_get(peer, &access, ruling);
}
