/* The life of a connection: its timers, and how it ends. */
#include "ptl_ips/conn.h"

#include <stdlib.h>

enum { EAGER_LIMIT = 64 * KIB, MOST_FAREWELLS = 12 };

constexpr nsec_t REST_AFTER = 100 * MSEC;
/* An idle peer is probed this often, until there are so many that the probes would come closer
 * together than PING_SPACING. */
constexpr nsec_t PING_INTERVAL = 500 * MSEC;
constexpr nsec_t PING_SPACING = MSEC;
constexpr nsec_t LONGEST_FAREWELL_WAIT = 25 * MSEC;

struct conn *conn_new(struct ips *ips, uint64_t epid, uint64_t id, enum conn_state state)
{
    struct conn *conn = malloc(sizeof *conn);
    if (!conn)
        return nullptr;
    *conn = (struct conn){
        /* reserve and lend choose the size of frames, so the engine may offer all it has. */
        .link = { ips->ptl.ops, &ips->ptl, .eager_limit = EAGER_LIMIT, .stream_frame = INT32_MAX },
        .id.key = id,
        .epid.key = epid,
        .rest = { WIRE_FIRST_SEQ, WIRE_FIRST_SEQ, WIRE_FIRST_MARK, WIRE_FIRST_MARK, 0 },
        .heard = ips->now,
        .state = state,
        .packet_size = WIRE_MIN_PACKET,
    };
    if (!timers_add(&ips->timers, &conn->timer)) {
        free(conn);
        return nullptr;
    }
    list_init(&conn->ready_link);
    lookup_add(&ips->by_id, &conn->id);
    lookup_add(&ips->by_epid, &conn->epid);
    return conn;
}

static void hang_up(struct conn *conn)
{
    free(call_of(conn));
    if (conn->flow)
        conn->flow->call = nullptr;
}

/* Leaves only what is needed to say BYE. */
static void strip(struct ips *ips, struct conn *conn)
{
    hang_up(conn);
    if (conn->flow)
        flow_rest(ips, conn->flow);
    list_detach(&conn->ready_link);
    lookup_remove(&ips->by_epid, &conn->epid);
    handshake_forget(ips, conn->epid.key);
}

void conn_free(struct ips *ips, struct conn *conn)
{
    strip(ips, conn);
    lookup_remove(&ips->by_id, &conn->id);
    timers_remove(&ips->timers, &conn->timer);
    free(conn);
}

struct conn *conn_by_id(const struct ips *ips, uint64_t id)
{
    struct lookup_node *node = lookup_find(&ips->by_id, id);
    return node ? container_of(node, struct conn, id) : nullptr;
}

struct conn *conn_by_epid(const struct ips *ips, uint64_t epid)
{
    struct lookup_node *node = lookup_find(&ips->by_epid, epid);
    return node ? container_of(node, struct conn, epid) : nullptr;
}

size_t path_packet_size(const struct ips *ips, const struct path *path, size_t most)
{
    size_t size = min_size(ips->link->ops->packet_size(ips->link, path), most);
    return max_size(wire_align_down(size), WIRE_MIN_PACKET);
}

void conn_set_path(struct ips *ips, struct conn *conn, const struct path *path, size_t their_size)
{
    conn->path = *path;
    conn->packet_size = (uint16_t)path_packet_size(ips, path, their_size);
}

void conn_open(struct ips *ips, struct conn *conn)
{
    hang_up(conn);
    conn->state = CONN_OPEN;
    conn_hear(ips, conn);
    if (conn->flow)
        enlist(&ips->sending, &conn->flow->sending_link);
    if (!conn->announced)
        enlist(&ips->ready, &conn->ready_link);
    conn_schedule(ips, conn);
    ips->events++;
}

/* ---- Ending ---- */

void conn_end(struct ips *ips, struct conn *conn, enum ending ending)
{
    hang_up(conn);
    conn->state = CONN_ENDED;
    conn->ending = ending;
    enlist(&ips->ready, &conn->ready_link);
}

skua_err conn_explain(const struct ips *ips, const struct conn *conn, enum ending ending)
{
    static const struct {
        skua_err err;
        const char *text;
    } endings[] = {
        [ENDED_BYE] = { SKUA_ERR_CLOSED, "has disconnected" },
        [ENDED_REPLACED] = { SKUA_ERR_CLOSED, "has dropped this connection for a new one" },
        [ENDED_RESET] = { SKUA_ERR_PEER_DIED, "no longer knows this connection" },
        [ENDED_BOUNCED] = { SKUA_ERR_PEER_DIED, "is gone: nothing listens on its port" },
        [ENDED_SILENT] = { SKUA_ERR_PEER_DIED, "has been silent for longer than SKUA_NET_TIMEOUT" },
        [ENDED_GARBLED] = { SKUA_ERR_PROTOCOL, "sent a frame of impossible size" },
        [ENDED_NO_LISTENER] = { SKUA_ERR_UNREACHABLE, "is not there: nothing listens on its port" },
        [ENDED_REFUSED] = { SKUA_ERR_UNREACHABLE,
                            "refused us: it is another endpoint, has another key, or is closing" },
        [ENDED_VERSION] = { SKUA_ERR_UNREACHABLE, "speaks another version of the protocol" },
        [ENDED_UNANSWERED] = { SKUA_ERR_UNREACHABLE,
                               "did not answer in time (SKUA_NET_TIMEOUT); check the firewall, or "
                               "choose another interface with SKUA_NET" },
    };
    char name[PATH_NAME_SIZE];
    const struct datalink_ops *ops = ips->link->ops;
    ops->name(&conn->path, name);
    skua_err err = endings[ending].err;
    const char *obstacle =
        ops->obstacle && err != SKUA_ERR_CLOSED ? ops->obstacle(ips->link, &conn->path) : nullptr;
    if (obstacle)
        return fail(err, "the peer at %s cannot be reached: %s", name, obstacle);
    return fail(err, "the peer at %s %s", name, endings[ending].text);
}

OUTLINE void conn_report(struct ips *ips, struct conn *conn)
{
    ips->events++;
    if (!conn->announced && !ptl_accepted(&conn->link, conn->epid.key)) {
        ips_disconnect(&conn->link);
        return;
    }
    conn->announced = true;
    if (conn->flow)
        flow_report(ips, conn->flow);
    list_detach(&conn->ready_link);
    /* The engine gets the rest of this poll to complete the sends whose loans have ended. */
    if (conn->state == CONN_ENDED)
        list_append(&ips->doomed, &conn->ready_link);
}

COLD void conn_report_end(struct ips *ips, struct conn *conn)
{
    ips->events++;
    ptl_lost(&conn->link, conn_explain(ips, conn, conn->ending));
}

static void say_farewell(struct ips *ips, struct conn *conn)
{
    struct wire_header bye = { .prefix.type = WIRE_BYE,
                               .id = conn->id.key ^ 1,
                               .ack = conn->rest.arrived };
    output_header(ips, &conn->path, bye);
    struct rtt rtt = rtt_guess(conn->rest.round_trip);
    nsec_t wait = earlier(rtt_timeout(&rtt, conn->farewells++), LONGEST_FAREWELL_WAIT);
    timers_set(&ips->timers, &conn->timer, ips->now + wait);
}

void ips_disconnect(struct ptl_link *link)
{
    struct ips *ips = ips_of(link->ptl);
    struct conn *conn = conn_of(link);
    if (conn->state == CONN_CALLING || conn->state == CONN_ENDED) {
        conn_free(ips, conn);
        return;
    }
    ips_read_clock(ips);
    if (conn->flow)
        output_flow(ips, conn->flow, false);
    strip(ips, conn);
    conn->state = CONN_LEAVING;
    say_farewell(ips, conn);
    if (!ips->closing)
        ptl_need_tending(&ips->ptl);
}

/* ---- Time ---- */

bool conn_is_silent(const struct ips *ips, struct conn *conn)
{
    if (!conn->asking)
        conn->heard = ips->now;
    conn->asking = true;
    return conn_silence(ips, conn) >= ips->patience;
}

/* NEVER while the sender has reasons of its own to probe. */
static nsec_t ping_time(const struct ips *ips, const struct conn *conn)
{
    const struct flow *flow = conn->flow;
    if (flow && sender_deadline(&flow->sender, flow->sendq.end) != NEVER)
        return NEVER;
    /* The ends differ a little, so that one ping serves both. */
    nsec_t interval = max_size(PING_INTERVAL, ips->by_id.count * PING_SPACING);
    return conn->heard + interval - (conn->id.key & 1) * interval / 8;
}

static nsec_t rest_time(const struct flow *flow)
{
    return flow_is_idle(flow) ? flow->conn->heard + REST_AFTER : NEVER;
}

static nsec_t deadline_of(const struct ips *ips, const struct conn *conn)
{
    const struct flow *flow = conn->flow;
    switch (conn->state) {
    case CONN_CALLING:
    case CONN_CONFIRMING:
        return handshake_deadline(conn);
    case CONN_ENDED:
    case CONN_LEAVING:
        return NEVER;
    case CONN_OPEN:
        break;
    }
    if (!flow)
        return ping_time(ips, conn);
    nsec_t sender = sender_deadline(&flow->sender, flow->sendq.end);
    if (sender == NEVER)
        sender = earlier(ping_time(ips, conn), rest_time(flow));
    return earlier(sender, earlier(flow->ack_at, flow->retry_at));
}

OUTLINE void conn_schedule(struct ips *ips, struct conn *conn)
{
    nsec_t at = deadline_of(ips, conn);
    if (at < conn->timer.at)
        timers_set(&ips->timers, &conn->timer, at);
}

static void probe(struct ips *ips, struct conn *conn)
{
    if (conn_is_silent(ips, conn)) {
        conn_end(ips, conn, ENDED_SILENT);
        return;
    }
    if (ips->link->ops->detour && conn_silence(ips, conn) >= DETOUR_AFTER) {
        /* If only the way here is cut, the peer has no other means of knowing. */
        output_header(ips, &conn->path,
                      (struct wire_header){ .prefix.type = WIRE_UNHEARD, .id = conn->id.key ^ 1 });
        ips->link->ops->detour(ips->link, &conn->path);
    }
    output_probe(ips, conn->flow);
}

static void expire_open(struct ips *ips, struct conn *conn)
{
    bool ping = ips->now >= ping_time(ips, conn);
    if (!ping && !conn->flow)
        return;
    struct flow *flow = flow_wake(ips, conn);
    if (!flow) {
        conn->heard = ips->now;
        return;
    }
    output_flow(ips, flow, false);
    if (sender_expire(&flow->sender, &ips->blocks, flow->sendq.end, ips->now) || ping)
        probe(ips, conn);
    output_flow(ips, flow, false);
    if (ips->now >= rest_time(flow))
        flow_rest(ips, flow);
}

OUTLINE void conn_expire(struct ips *ips, struct conn *conn)
{
    /* Amid traffic, most deadlines have been put off by the time that they come. */
    nsec_t deadline = conn->state == CONN_OPEN ? deadline_of(ips, conn) : 0;
    if (deadline > ips->now) {
        timers_set(&ips->timers, &conn->timer, deadline);
        return;
    }
    switch (conn->state) {
    case CONN_CALLING:
    case CONN_CONFIRMING:
        handshake_expire(ips, conn);
        if (conn->link.ptl != &ips->ptl)
            return;
        break;
    case CONN_OPEN:
        expire_open(ips, conn);
        break;
    case CONN_ENDED:
        break;
    case CONN_LEAVING:
        if (conn->farewells < MOST_FAREWELLS)
            say_farewell(ips, conn);
        else
            conn_free(ips, conn);
        return;
    }
    timers_set(&ips->timers, &conn->timer, max_size(deadline_of(ips, conn), ips->now + USEC));
}
