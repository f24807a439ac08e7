#include "subnet/exchange.h"

#include <errno.h>
#include <infiniband/umad_str.h>
#include <string.h>

/* The kernel owns the top half of a transaction ID, and refuses an ID that is still outstanding.
 * So the bottom half is a serial number and an attempt number; any attempt's answer will do. */
enum { ATTEMPT_BITS = 8, ATTEMPT_MASK = (1 << ATTEMPT_BITS) - 1 };
enum { MAX_REDIRECTS = 4, MAX_TABLE_SIZE = 1024 * MIB };

/* The kernel shows nothing of a table until all of it has come. */
constexpr nsec_t TABLE_PATIENCE = 500 * MSEC;
constexpr nsec_t TRANSFER_PATIENCE = 3 * SEC;

struct lane_rules {
    unsigned min_window, max_window;
    nsec_t min_patience, max_patience;
};

/* SMPs have no flow control and switches drop what they cannot hold, so that window starts small.
 */
static const struct lane_rules smp_rules = { 4, 64, 20 * MSEC, 200 * MSEC };
static const struct lane_rules query_rules = { 32, 128, 100 * MSEC, 1 * SEC };

/* A response that is coming in segments. */
struct transfer {
    struct rmpp_receiver receiver;
    ib_mad_addr_t sender;
    __be64 tid;
};

static void lane_init(struct lane *lane, const struct lane_rules *rules)
{
    *lane = (struct lane){ .rules = rules, .window = rules->min_window };
    list_init(&lane->queued);
    list_init(&lane->flying);
}

void exchange_init(struct exchange *exchange, struct wire *wire, unsigned seed)
{
    *exchange = (struct exchange){ .wire = wire, .serial = seed, .seed = seed };
    lane_init(&exchange->smps, &smp_rules);
    lane_init(&exchange->queries, &query_rules);
}

static struct lane *lane_for(struct exchange *exchange, const union mad *mad)
{
    return mad->header.mgmt_class == UMAD_CLASS_SUBN_ADM ? &exchange->queries : &exchange->smps;
}

static struct transaction *transaction_at(struct list *link)
{
    return container_of(link, struct transaction, link);
}

void exchange_submit(struct exchange *exchange, struct transaction *transaction)
{
    struct lane *lane = lane_for(exchange, &transaction->request);
    list_append(transaction->urgent ? lane->queued.next : &lane->queued, &transaction->link);
}

static bool can_launch(const struct lane *lane)
{
    return !list_empty(&lane->queued) &&
           (lane->count < lane->window || transaction_at(lane->queued.next)->urgent);
}

static struct transaction *launch(struct lane *lane)
{
    struct transaction *transaction = transaction_at(lane->queued.next);
    list_remove(&transaction->link);
    list_append(&lane->flying, &transaction->link);
    lane->count++;
    return transaction;
}

static void transfer_free(struct transfer *transfer)
{
    if (transfer)
        free(transfer->receiver.message);
    free(transfer);
}

static void finish(struct lane *lane, struct transaction *transaction, skua_subnet_err err,
                   const struct packet *response)
{
    struct transfer *transfer = transaction->transfer; /* The response may lie in it. */
    list_remove(&transaction->link);
    lane->count--;
    transaction->done(transaction, err, response);
    transfer_free(transfer);
}

static const ib_mad_addr_t *destination(const struct exchange *exchange,
                                        const struct transaction *transaction)
{
    return transaction->to.lid ? &transaction->to : &exchange->sa;
}

/* ---- Sending ---- */

/* Doubles with each attempt, and is spread so that hosts which lost out together part ways. */
static void back_off(struct exchange *exchange, const struct lane *lane,
                     struct transaction *transaction, nsec_t now)
{
    bool table = transaction->request.header.method == UMAD_SA_METHOD_GET_TABLE;
    nsec_t least =
        max_size(table ? TABLE_PATIENCE : lane->rules->min_patience, 4 * lane->round_trip);
    nsec_t most = max_size(least, lane->rules->max_patience);
    nsec_t patience = earlier(least << min_size(transaction->attempts - 1, 8), most);
    patience = patience / 1024 * (768 + (unsigned)rand_r(&exchange->seed) % 512);
    transaction->due = earlier(now + patience, transaction->deadline);
}

static void attempt(struct exchange *exchange, struct lane *lane, struct transaction *transaction,
                    nsec_t now)
{
    struct umad_hdr *header = &transaction->request.header;
    bool answered = method_response(header->method);
    struct packet packet = {
        .bytes = &transaction->request,
        .size = MAD_SIZE,
        .peer = *destination(exchange, transaction),
        .await = answered ? transaction->deadline - now : 0,
    };
    if (!packet.peer.lid) {
        exchange->sa_doubted = true;
        explain("the port is not active: it has no link, or no subnet manager has set it up");
        finish(lane, transaction, SKUA_SUBNET_ERR_NO_SM, nullptr);
        return;
    }
    header->tid = htobe64(transaction->serial | (++transaction->attempts & ATTEMPT_MASK));
    transaction->sent_at = now;
    back_off(exchange, lane, transaction, now);

    int error = exchange->wire->send(exchange->wire, &packet);
    bool passing = error == EAGAIN || error == EINTR || error == ENOMEM || error == ENOBUFS;
    if (error && !passing)
        finish(lane, transaction,
               fail(SKUA_SUBNET_ERR_SYSTEM, "cannot send a MAD: %s", strerror(error)), nullptr);
    else if (!error && !answered)
        finish(lane, transaction, SKUA_SUBNET_OK, nullptr);
}

static void send_control(struct exchange *exchange, const struct umad_sa_packet *control,
                         ib_mad_addr_t to)
{
    exchange->wire->send(exchange->wire, &(struct packet){ control, MAD_SIZE, to, 0 });
}

/* Sends what the receiver owes. A transfer that has failed is dropped, to be asked for again. */
static void tend_transfer(struct exchange *exchange, struct transaction *transaction)
{
    struct transfer *transfer = transaction->transfer;
    struct umad_sa_packet control;
    if (rmpp_receiver_output(&transfer->receiver, &control))
        send_control(exchange, &control, transfer->sender);
    if (transfer->receiver.role.state == RMPP_FAILED) {
        transaction->setback = SETBACK_CUT;
        transaction->cut_status = transfer->receiver.role.status;
        transaction->transfer = nullptr;
        transfer_free(transfer);
    }
}

/* ---- Time ---- */

static skua_subnet_err explain_timeout(const struct exchange *exchange,
                                       const struct transaction *transaction)
{
    const struct umad_hdr *header = &transaction->request.header;
    const char *attribute = umad_attribute_str(header->mgmt_class, header->attr_id);
    const char *verdict = transaction->setback == SETBACK_BUSY ? "stayed busy" : "did not answer";
    double seconds = (double)transaction->timeout / SEC;
    if (transaction->setback == SETBACK_CUT)
        return fail(SKUA_SUBNET_ERR_TRUNCATED, "the %s table was cut short: %s", attribute,
                    rmpp_status_text(transaction->cut_status));
    if (transaction->setback == SETBACK_NO_SA)
        return fail(SKUA_SUBNET_ERR_NO_SM, "no subnet manager is running at LID %u",
                    be16toh(destination(exchange, transaction)->lid));
    if (header->mgmt_class != UMAD_CLASS_SUBN_ADM)
        return fail(SKUA_SUBNET_ERR_TIMEOUT, "the node %s when asked for %s (%g s)", verdict,
                    attribute, seconds);
    return fail(SKUA_SUBNET_ERR_TIMEOUT, "the SA at LID %u %s when asked for a %s (%g s)",
                be16toh(destination(exchange, transaction)->lid), verdict, attribute, seconds);
}

/* A dead SA costs the whole queue one timeout, not one for each window's worth. */
static void time_out(struct exchange *exchange, struct lane *lane, struct transaction *transaction)
{
    bool dead = lane == &exchange->queries && !transaction->urgent &&
                lane->heard_at <= transaction->started;
    struct list doomed;
    list_init(&doomed);
    while (dead && !list_empty(&lane->queued)) {
        struct list *link = lane->queued.next;
        list_remove(link);
        list_append(&doomed, link);
        transaction_at(link)->setback = transaction->setback;
    }
    finish(lane, transaction, explain_timeout(exchange, transaction), nullptr);
    list_each (link, &doomed) {
        struct transaction *queued = transaction_at(link);
        queued->done(queued, explain_timeout(exchange, queued), nullptr);
    }
}

/* Halves the window, once for all that was sent together. */
static void note_congestion(struct lane *lane, const struct transaction *transaction, nsec_t now)
{
    if (transaction->sent_at < lane->shrunk_at)
        return;
    lane->window = (unsigned)max_size(lane->window / 2, lane->rules->min_window);
    lane->shrunk_at = now;
}

static void note_answer(struct lane *lane, const struct transaction *transaction, nsec_t now)
{
    lane->heard_at = now;
    if (transaction->attempts == 1 || !lane->round_trip) {
        /* Longer than this, and it is likelier that our caller was away. */
        nsec_t sample = earlier(now - transaction->started, lane->rules->max_patience);
        lane->round_trip = (7 * lane->round_trip + sample) / 8;
    }
    /* At once until the first loss, then by one for each window's worth. */
    if (lane->window < lane->rules->max_window &&
        (!lane->shrunk_at || ++lane->answered % lane->window == 0))
        lane->window++;
}

static void expire(struct exchange *exchange, struct lane *lane, struct transaction *transaction,
                   nsec_t now)
{
    if (transaction->transfer) {
        rmpp_receiver_abort(&transaction->transfer->receiver);
        tend_transfer(exchange, transaction);
    }
    exchange->sa_doubted |= lane == &exchange->queries && !transaction->urgent;
    if (transaction->due == transaction->deadline) {
        time_out(exchange, lane, transaction);
        return;
    }
    /* Time for which our caller was away does not count against the peer. */
    transaction->deadline = deadline_after(transaction->deadline, now - transaction->due);
    note_congestion(lane, transaction, now);
    exchange->resends++;
    attempt(exchange, lane, transaction, now);
}

static void run_lane(struct exchange *exchange, struct lane *lane, nsec_t now)
{
    list_each (link, &lane->flying)
        if (transaction_at(link)->due <= now)
            expire(exchange, lane, transaction_at(link), now);
    while (can_launch(lane)) {
        struct transaction *transaction = launch(lane);
        transaction->serial = exchange->serial++ << ATTEMPT_BITS;
        transaction->started = now;
        transaction->deadline = deadline_after(now, transaction->timeout);
        attempt(exchange, lane, transaction, now);
    }
}

void exchange_run(struct exchange *exchange, nsec_t now)
{
    run_lane(exchange, &exchange->smps, now);
    run_lane(exchange, &exchange->queries, now);
}

static nsec_t lane_deadline(const struct lane *lane)
{
    nsec_t deadline = can_launch(lane) ? 0 : NEVER;
    list_each (link, &lane->flying)
        deadline = earlier(deadline, transaction_at(link)->due);
    return deadline;
}

nsec_t exchange_deadline(const struct exchange *exchange)
{
    return earlier(lane_deadline(&exchange->smps), lane_deadline(&exchange->queries));
}

static void abandon_lane(struct lane *lane)
{
    while (!list_empty(&lane->queued))
        launch(lane);
    list_each (link, &lane->flying)
        finish(lane, transaction_at(link), handle_closed(), nullptr);
}

void exchange_abandon(struct exchange *exchange)
{
    while (exchange_deadline(exchange) != NEVER) {
        abandon_lane(&exchange->smps);
        abandon_lane(&exchange->queries);
    }
}

/* ---- Receiving ---- */

static bool answers(const union mad *response, const struct transaction *transaction)
{
    const struct umad_hdr *asked = &transaction->request.header, *got = &response->header;
    /* GetMulti and GetTraceTable are answered with another kind of record, and a redirection with
     * ClassPortInfo. */
    bool any_attribute =
        got->method == UMAD_SA_METHOD_GET_MULTI_RESP || status_of(got) & UMAD_STATUS_REDIRECT;
    return (uint32_t)be64toh(got->tid) >> ATTEMPT_BITS == transaction->serial >> ATTEMPT_BITS &&
           got->mgmt_class == asked->mgmt_class && got->method == method_response(asked->method) &&
           (any_attribute || got->attr_id == asked->attr_id);
}

static struct transaction *find(struct lane *lane, const union mad *response)
{
    list_each (link, &lane->flying)
        if (answers(response, transaction_at(link)))
            return transaction_at(link);
    return nullptr;
}

static skua_subnet_err redirect(struct exchange *exchange, struct transaction *transaction,
                                const uint8_t *class_port_info)
{
    uint16_t lid = (uint16_t)field32(class_port_info, IB_CPI_REDIRECT_LID_F);
    uint16_t pkey = (uint16_t)field32(class_port_info, IB_CPI_REDIRECT_PKEY_F);
    ib_mad_addr_t to = *destination(exchange, transaction);
    int pkey_index = pkey ? wire_pkey_index(exchange->wire, pkey) : to.pkey_index;
    if (++transaction->redirects > MAX_REDIRECTS)
        return fail(SKUA_SUBNET_ERR_PROTOCOL, "the SA keeps redirecting the query");
    if (!lid || lid > LAST_UNICAST_LID || pkey_index < 0)
        return fail(SKUA_SUBNET_ERR_PROTOCOL,
                    "the SA redirects to LID %u with P_Key 0x%04x, which this port cannot reach",
                    lid, pkey);
    to.lid = htobe16(lid);
    to.qpn = htobe32(field32(class_port_info, IB_CPI_REDIRECT_QP_F));
    to.qkey = htobe32(field32(class_port_info, IB_CPI_REDIRECT_QKEY_F));
    to.sl = (uint8_t)field32(class_port_info, IB_CPI_REDIRECT_SL_F);
    to.pkey_index = (uint16_t)pkey_index;
    transaction->to = to;
    return SKUA_SUBNET_OK;
}

/* While no SA runs on its host, as during a restart, Linux returns a Get as it came, "unsupported".
 */
static bool is_bounced(const union mad *response, const struct transaction *transaction)
{
    const struct umad_sa_packet *request = &transaction->request.sa;
    return request->mad_hdr.method == UMAD_METHOD_GET &&
           status_of(&response->header) == UMAD_STATUS_ATTR_NOT_SUPPORTED &&
           !memcmp(response->sa.data, request->data, SKUA_SUBNET_RECORD_MAX);
}

static void conclude(struct exchange *exchange, struct lane *lane, struct transaction *transaction,
                     const union mad *head, const struct packet *response, nsec_t now)
{
    uint16_t status = status_of(&head->header);
    bool from_sa = lane == &exchange->queries;
    bool busy =
        status & UMAD_STATUS_BUSY || (from_sa && status >> 8 == UMAD_SA_STATUS_NO_RESOURCES);
    bool redirected = from_sa && status & UMAD_STATUS_REDIRECT;
    bool bounced = from_sa && is_bounced(head, transaction);
    if (!busy && !redirected && !bounced) {
        note_answer(lane, transaction, now);
        finish(lane, transaction, status ? status_error(&head->header) : SKUA_SUBNET_OK, response);
        return;
    }
    if (busy || bounced) {
        transaction->setback = busy ? SETBACK_BUSY : SETBACK_NO_SA;
        note_congestion(lane, transaction, now);
    } else if (head->header.tid == transaction->request.header.tid) {
        skua_subnet_err err = redirect(exchange, transaction, head->sa.data);
        if (err) {
            finish(lane, transaction, err, nullptr);
            return;
        }
        transaction->due = earlier(now, transaction->deadline);
    }
    transfer_free(transaction->transfer);
    transaction->transfer = nullptr;
}

/* False if the transaction has no use for the segment. */
static bool take_segment(struct exchange *exchange, struct transaction *transaction,
                         const union mad *segment, ib_mad_addr_t sender, nsec_t now)
{
    struct transfer *transfer = transaction->transfer;
    if (!transfer && segment->sa.rmpp_hdr.rmpp_rtime_flags & RMPP_FIRST) {
        transfer = transaction->transfer = malloc(sizeof *transfer);
        if (transfer)
            *transfer =
                (struct transfer){ { .limit = MAX_TABLE_SIZE }, sender, segment->header.tid };
    }
    if (!transfer || transfer->tid != segment->header.tid)
        return false;

    struct rmpp_receiver *receiver = &transfer->receiver;
    uint32_t had = receiver->have;
    rmpp_receiver_input(receiver, &segment->sa);
    if (receiver->have > had) {
        exchange->queries.heard_at = now;
        /* A table may take any time as long as it grows, but one that broke off earns no more. */
        if (transaction->setback != SETBACK_CUT)
            transaction->deadline = deadline_after(now, transaction->timeout);
        transaction->due = earlier(now + TRANSFER_PATIENCE, transaction->deadline);
    }
    tend_transfer(exchange, transaction);

    if (!transaction->transfer) {
        back_off(exchange, &exchange->queries, transaction, now);
    } else if (receiver->role.state == RMPP_DONE) {
        struct packet whole = { .bytes = receiver->message, .size = receiver->size };
        union mad head;
        packet_head(&whole, &head);
        conclude(exchange, &exchange->queries, transaction, &head, &whole, now);
    }
    return true;
}

void exchange_input(struct exchange *exchange, const struct packet *packet, nsec_t now)
{
    union mad head;
    if (!packet_head(packet, &head) || !method_is_response(head.header.method))
        return;
    struct lane *lane = lane_for(exchange, &head);
    bool from_sa = lane == &exchange->queries;
    if (packet->size < (from_sa ? SA_HEADER_SIZE : offsetof(struct umad_smp, initial_path)))
        return;

    struct transaction *transaction = find(lane, &head);
    if (from_sa && rmpp_form(&head.sa, packet->size) == RMPP_ONE_PACKET) {
        ib_mad_addr_t sender = packet_return_address(packet);
        struct umad_sa_packet control;
        if (!(transaction && take_segment(exchange, transaction, &head, sender, now)) &&
            rmpp_dismiss(&head.sa, &control))
            send_control(exchange, &control, sender);
    } else if (transaction) {
        conclude(exchange, lane, transaction, &head, packet, now);
    }
}
