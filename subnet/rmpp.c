#include "subnet/rmpp.h"

#include <string.h>

enum {
    SEGMENT_DATA = UMAD_LEN_SA_DATA,
    /* Payload lengths also count the part of the SA header that every segment repeats. */
    SEGMENT_OVERHEAD = UMAD_LEN_RMPP_DATA - UMAD_LEN_SA_DATA,
    NO_RESPONSE_TIME = 0x1f << 3,
    WINDOW = 64, /* The bits of rmpp_receiver.ahead. */
    MAX_RETRIES = 20,
};

constexpr nsec_t RESEND_AFTER = 200 * MSEC;

const char *rmpp_status_text(uint8_t status)
{
    static const char *const texts[] = {
        [RMPP_NO_RESOURCES] = "out of resources",
        [RMPP_TOO_SLOW] = "the sender went quiet",
        [RMPP_BAD_LENGTH] = "the last segment and the length disagree",
        [RMPP_BAD_FIRST] = "the first flag and the segment number disagree",
        [RMPP_BAD_TYPE] = "unknown packet type",
        [RMPP_WINDOW_TOO_SMALL] = "the window is too small",
        [RMPP_SEGMENT_TOO_BIG] = "the segment number is too big",
        [RMPP_BAD_STATUS] = "illegal status",
        [RMPP_BAD_VERSION] = "unsupported version",
        [RMPP_TOO_MANY_RETRIES] = "too many retries",
    };
    return status < COUNT_OF(texts) && texts[status] ? texts[status] : "no reason given";
}

static size_t segments_for(size_t data_size)
{
    return max_size((data_size + SEGMENT_DATA - 1) / SEGMENT_DATA, 1);
}

size_t rmpp_payload_length(size_t data_size)
{
    return data_size + segments_for(data_size) * SEGMENT_OVERHEAD;
}

enum rmpp_form rmpp_form(const struct umad_sa_packet *head, size_t size)
{
    const struct umad_rmpp_hdr *rmpp = &head->rmpp_hdr;
    if (!(rmpp->rmpp_rtime_flags & RMPP_ACTIVE) || !rmpp->rmpp_version)
        return RMPP_ABSENT;
    if (size != MAD_SIZE)
        return RMPP_ASSEMBLED;
    /* A segment that holds a whole message and has no padding looks the same either way. */
    bool whole = rmpp->rmpp_type == RMPP_DATA && rmpp->rmpp_rtime_flags & RMPP_FIRST &&
                 rmpp->rmpp_rtime_flags & RMPP_LAST &&
                 be32toh(rmpp->paylen_newwin) == UMAD_LEN_RMPP_DATA;
    return whole ? RMPP_ASSEMBLED : RMPP_ONE_PACKET;
}

/* Starts a packet with the headers of model. */
static struct umad_rmpp_hdr *begin(struct umad_sa_packet *out, const void *model, uint8_t type)
{
    memset(out, 0, sizeof *out);
    memcpy(out, model, SA_HEADER_SIZE);
    out->rmpp_hdr = (struct umad_rmpp_hdr){
        .rmpp_version = UMAD_RMPP_VERSION,
        .rmpp_type = type,
        .rmpp_rtime_flags = NO_RESPONSE_TIME | RMPP_ACTIVE,
    };
    return &out->rmpp_hdr;
}

/* What goes against the flow of data has the opposite response bit. */
static void answer(struct umad_sa_packet *out, const struct umad_sa_packet *data, uint8_t type,
                   uint8_t status, uint32_t acked)
{
    struct umad_rmpp_hdr *rmpp = begin(out, data, type);
    out->mad_hdr.method ^= UMAD_METHOD_RESP_MASK;
    if (type == RMPP_ACK) {
        rmpp->seg_num = htobe32(acked);
        rmpp->paylen_newwin = htobe32(acked + WINDOW);
    } else {
        rmpp->rmpp_status = status;
    }
}

bool rmpp_dismiss(const struct umad_sa_packet *stray, struct umad_sa_packet *out)
{
    const struct umad_rmpp_hdr *rmpp = &stray->rmpp_hdr;
    if (rmpp->rmpp_type != RMPP_DATA)
        return false;
    answer(out, stray, rmpp->rmpp_rtime_flags & RMPP_LAST ? RMPP_ACK : RMPP_STOP, RMPP_NO_RESOURCES,
           be32toh(rmpp->seg_num));
    return true;
}

static void give_up(struct rmpp_role *role, enum rmpp_status status)
{
    *role = (struct rmpp_role){
        .state = RMPP_FAILED,
        .status = (uint8_t)status,
        .owed = status == RMPP_NO_RESOURCES ? RMPP_STOP : RMPP_ABORT,
    };
}

/* Deals with every packet but a sound one of the type that this role lives on. */
static bool admit(struct rmpp_role *role, const struct umad_rmpp_hdr *in, enum rmpp_type wanted)
{
    if (role->state != RMPP_RUNNING)
        return false;
    if (in->rmpp_version != UMAD_RMPP_VERSION)
        give_up(role, RMPP_BAD_VERSION);
    else if (in->rmpp_type == RMPP_STOP || in->rmpp_type == RMPP_ABORT)
        *role = (struct rmpp_role){ .state = RMPP_FAILED, .status = in->rmpp_status };
    else if (in->rmpp_type != RMPP_DATA && in->rmpp_type != RMPP_ACK)
        give_up(role, RMPP_BAD_TYPE);
    else if (in->rmpp_status)
        give_up(role, RMPP_BAD_STATUS);
    return role->state == RMPP_RUNNING && in->rmpp_type == wanted;
}

/* ---- Sender ---- */

void rmpp_sender_init(struct rmpp_sender *sender, const void *message, size_t size)
{
    *sender = (struct rmpp_sender){
        .message = message,
        .size = size,
        .total = (uint32_t)segments_for(size - SA_HEADER_SIZE),
        .window_last = 1,
    };
}

void rmpp_sender_input(struct rmpp_sender *sender, const struct umad_sa_packet *in)
{
    if (!admit(&sender->role, &in->rmpp_hdr, RMPP_ACK))
        return;
    uint32_t acked = be32toh(in->rmpp_hdr.seg_num);
    uint32_t window_last = be32toh(in->rmpp_hdr.paylen_newwin);
    if (window_last < acked) {
        give_up(&sender->role, RMPP_WINDOW_TOO_SMALL);
    } else if (acked > sender->total || acked > sender->window_last) {
        give_up(&sender->role, RMPP_SEGMENT_TOO_BIG);
    } else if (acked >= sender->acked && window_last >= sender->window_last) {
        if (acked > sender->acked)
            sender->retries = 0;
        if (acked > sender->sent)
            sender->sent = acked;
        if (acked == sender->total)
            sender->role.state = RMPP_DONE;
        sender->acked = acked;
        sender->window_last = window_last;
    }
}

static void write_segment(const struct rmpp_sender *sender, uint32_t number,
                          struct umad_sa_packet *out)
{
    size_t offset = SA_HEADER_SIZE + (size_t)(number - 1) * SEGMENT_DATA;
    size_t size = min_size(sender->size - offset, SEGMENT_DATA);
    struct umad_rmpp_hdr *rmpp = begin(out, sender->message, RMPP_DATA);
    memcpy(out->data, sender->message + offset, size);
    rmpp->seg_num = htobe32(number);
    if (number == 1) {
        rmpp->rmpp_rtime_flags |= RMPP_FIRST;
        rmpp->paylen_newwin = htobe32((uint32_t)rmpp_payload_length(sender->size - SA_HEADER_SIZE));
    }
    if (number == sender->total) {
        rmpp->rmpp_rtime_flags |= RMPP_LAST;
        rmpp->paylen_newwin = htobe32((uint32_t)rmpp_payload_length(size));
    }
}

bool rmpp_sender_output(struct rmpp_sender *sender, struct umad_sa_packet *out, nsec_t now)
{
    struct rmpp_role *role = &sender->role;
    bool stalled = sender->sent == sender->total || sender->sent == sender->window_last;
    if (role->state == RMPP_RUNNING && stalled) {
        if (now < sender->resend_at)
            return false;
        sender->resend_at = now + RESEND_AFTER;
        sender->sent = sender->acked;
        if (++sender->retries > MAX_RETRIES)
            give_up(role, RMPP_TOO_MANY_RETRIES);
    }
    if (role->owed) {
        begin(out, sender->message, role->owed)->rmpp_status = role->status;
        role->owed = 0;
        return true;
    }
    if (role->state != RMPP_RUNNING || sender->sent == sender->window_last)
        return false;
    write_segment(sender, ++sender->sent, out);
    sender->resend_at = now + RESEND_AFTER;
    return true;
}

/* ---- Receiver ---- */

/* Memory follows what has come, not what the sender announced. */
static bool make_room(struct rmpp_receiver *receiver, size_t size)
{
    if (size > receiver->limit)
        return false;
    if (size <= receiver->capacity)
        return true;
    size_t capacity = min_size(2 * size, receiver->limit);
    uint8_t *message = realloc(receiver->message, capacity);
    if (!message)
        return false;
    receiver->message = message;
    receiver->capacity = capacity;
    return true;
}

/* Returns 0, or what is wrong with a new segment that lies in the window. */
static enum rmpp_status keep_segment(struct rmpp_receiver *receiver,
                                     const struct umad_sa_packet *in, uint32_t number)
{
    uint32_t length = be32toh(in->rmpp_hdr.paylen_newwin);
    bool last = in->rmpp_hdr.rmpp_rtime_flags & RMPP_LAST;
    unsigned place = number - receiver->have - 1;
    if (receiver->last && (last || number > receiver->last))
        return RMPP_BAD_LENGTH;
    if (last &&
        (length < SEGMENT_OVERHEAD || length > UMAD_LEN_RMPP_DATA || receiver->ahead >> place))
        return RMPP_BAD_LENGTH;

    size_t offset = SA_HEADER_SIZE + (size_t)(number - 1) * SEGMENT_DATA;
    size_t size = last ? length - SEGMENT_OVERHEAD : SEGMENT_DATA;
    if (!make_room(receiver, offset + size))
        return RMPP_NO_RESOURCES;
    memcpy(receiver->message + offset, in->data, size);
    if (number == 1) {
        memcpy(receiver->message, in, SA_HEADER_SIZE);
        receiver->announced = length;
    }
    if (last) {
        receiver->last = number;
        receiver->size = offset + size;
    }
    for (receiver->ahead |= UINT64_C(1) << place; receiver->ahead & 1; receiver->ahead >>= 1)
        receiver->have++;
    return 0;
}

static void receive_new(struct rmpp_receiver *receiver, const struct umad_sa_packet *in,
                        uint32_t number)
{
    struct rmpp_role *role = &receiver->role;
    enum rmpp_status fault = keep_segment(receiver, in, number);
    bool complete = receiver->last && receiver->have == receiver->last;
    if (!fault && complete && receiver->announced &&
        receiver->announced != rmpp_payload_length(receiver->size - SA_HEADER_SIZE))
        fault = RMPP_BAD_LENGTH;

    if (fault)
        give_up(role, fault);
    else if (complete)
        *role = (struct rmpp_role){ .state = RMPP_DONE, .owed = RMPP_ACK };
    else if (number == 1 || receiver->have - receiver->acked >= WINDOW / 2)
        role->owed = RMPP_ACK;
}

void rmpp_receiver_input(struct rmpp_receiver *receiver, const struct umad_sa_packet *in)
{
    struct rmpp_role *role = &receiver->role;
    receiver->latest = *in;
    if (role->state == RMPP_DONE && in->rmpp_hdr.rmpp_type == RMPP_DATA)
        role->owed = RMPP_ACK;
    if (!admit(role, &in->rmpp_hdr, RMPP_DATA))
        return;

    uint32_t number = be32toh(in->rmpp_hdr.seg_num);
    bool first = in->rmpp_hdr.rmpp_rtime_flags & RMPP_FIRST;
    if (!number || first != (number == 1))
        give_up(role, RMPP_BAD_FIRST);
    else if (number > (receiver->have ? receiver->have + WINDOW : 1))
        return;
    else if (number <= receiver->have || receiver->ahead >> (number - receiver->have - 1) & 1)
        role->owed = RMPP_ACK; /* The sender has timed out, and needs to hear where we are. */
    else
        receive_new(receiver, in, number);
}

void rmpp_receiver_abort(struct rmpp_receiver *receiver)
{
    give_up(&receiver->role, RMPP_TOO_SLOW);
}

bool rmpp_receiver_output(struct rmpp_receiver *receiver, struct umad_sa_packet *out)
{
    struct rmpp_role *role = &receiver->role;
    if (!role->owed)
        return false;
    answer(out, &receiver->latest, role->owed, role->status, receiver->have);
    receiver->acked = receiver->have;
    role->owed = 0;
    return true;
}
