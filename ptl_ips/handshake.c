/* HELLO, CHALLENGE, CONFIRM. The callee keeps nothing until a caller has returned its cookie. */
#include "ptl_ips/conn.h"

#include "ptl_ips/proof.h"
#include <stdlib.h>

constexpr nsec_t FIRST_RETRY = 4 * MSEC;

/* Keeps the numbers that one key derives apart. */
enum { FOR_NONCE, FOR_ID, FOR_COOKIE };

struct call {
    struct ptl_addr callee;
    uint64_t nonce, cookie;
    nsec_t retry_at;
    unsigned tries;
    unsigned refused; /* A bit for each path that leads elsewhere. */
    unsigned begun;   /* How many paths have been tried. */
    size_t path_count;
    struct path paths[MAX_PATHS];
};

static uint64_t own_epid(const struct ips *ips)
{
    return le64toh(ips->addr->epid);
}

/* As on packets to the callee. It is never sent before the callee has proved itself. */
static uint64_t id_for(const uint8_t *secret, const struct wire_greeting *greeting)
{
    return proof_derive(secret, FOR_ID, greeting->caller, greeting->callee, greeting->nonce) &
           ~UINT64_C(1);
}

static void greet(struct ips *ips, const struct path *to, enum wire_type type,
                  struct wire_greeting greeting, const uint8_t *secret)
{
    greeting.prefix = (struct wire_prefix){ WIRE_VERSION, (uint8_t)type, sizeof greeting };
    greeting = wire_swap_greeting(greeting);
    memset(greeting.proof, 0, sizeof greeting.proof);
    if (secret)
        proof_make(secret, &greeting, offsetof(struct wire_greeting, proof), greeting.proof);
    output_packet(ips, to, &greeting, sizeof greeting);
}

static bool is_proven(const uint8_t *secret, const struct wire_greeting *packet)
{
    uint8_t proof[WIRE_PROOF_SIZE];
    proof_make(secret, packet, offsetof(struct wire_greeting, proof), proof);
    return proof_equal(proof, packet->proof);
}

/* ---- The caller ---- */

static void call_on(struct ips *ips, const struct conn *conn, const struct path *path, size_t index)
{
    const struct call *call = conn->flow->call;
    struct wire_greeting greeting = { .packet_size = conn->packet_size,
                                      .path = (uint16_t)index,
                                      .caller = own_epid(ips),
                                      .callee = conn->epid.key,
                                      .nonce = call->nonce,
                                      .cookie = call->cookie };
    greet(ips, path, conn->state == CONN_CALLING ? WIRE_HELLO : WIRE_CONFIRM, greeting,
          call->callee.secret);
}

/* Each try adds a path, so the likeliest wins if it works at all. */
static void try_again(struct ips *ips, struct conn *conn)
{
    struct call *call = conn->flow->call;
    if (conn->state == CONN_CALLING) {
        call->begun += call->begun < call->path_count;
        for (size_t i = 0; i < call->begun; i++)
            if (!(call->refused >> i & 1))
                call_on(ips, conn, &call->paths[i], i);
    } else {
        call_on(ips, conn, &conn->path, 0);
    }
    call->retry_at = ips->now + earlier(FIRST_RETRY << min_size(call->tries++, 16), LONGEST_RETRY);
    conn_schedule(ips, conn);
}

static void begin(struct ips *ips, struct conn *conn, const struct call *plan)
{
    *conn->flow->call = *plan;
    conn_set_path(ips, conn, &plan->paths[0], WIRE_MAX_PACKET);
    try_again(ips, conn);
}

static skua_err start_call(struct ips *ips, const struct ptl_addr *addr, struct conn **conn)
{
    struct call plan = { .callee = *addr };
    plan.path_count = ips->link->ops->paths(ips->link, addr, plan.paths);
    if (!plan.path_count)
        return SKUA_ERR_UNREACHABLE;
    if (!proof_load())
        return SKUA_ERR_SYSTEM;
    plan.nonce = proof_derive(ips->seed, FOR_NONCE, ips->calls++, 0, 0);
    struct wire_greeting greeting = { .caller = own_epid(ips),
                                      .callee = le64toh(addr->epid),
                                      .nonce = plan.nonce };
    ips_read_clock(ips);
    struct call *call = malloc(sizeof *call);
    *conn = call ? conn_new(ips, greeting.callee, id_for(addr->secret, &greeting) | 1, CONN_CALLING)
                 : nullptr;
    if (!*conn || !flow_wake(ips, *conn)) {
        if (*conn)
            conn_free(ips, *conn);
        free(call);
        return fail(SKUA_ERR_MEMORY, "out of memory");
    }
    (*conn)->flow->call = call;
    begin(ips, *conn, &plan);
    return SKUA_OK;
}

skua_err ips_connect(struct ptl *ptl, const struct ptl_addr *addr, struct ptl_link **link)
{
    struct ips *ips = ips_of(ptl);
    if (addr->epid == ips->addr->epid)
        return fail(SKUA_ERR_UNREACHABLE, "only the transport \"self\" leads to this endpoint");
    /* The peer may have called while the application was away. */
    struct conn *conn = sibling_conn(ips, le64toh(addr->epid));
    skua_err err = conn ? SKUA_OK : start_call(ips, addr, &conn);
    if (err)
        return err;
    conn->announced = true;
    *link = &conn->link;
    ips->cadence.stride = 0;
    ptl_need_tending(ptl);
    return SKUA_OK;
}

nsec_t handshake_deadline(const struct conn *conn)
{
    return conn->flow->call->retry_at;
}

/* A call that nobody has answered goes on over the next link that has a way to the callee. */
static bool hand_over(struct ips *ips, struct conn *conn, enum ending why)
{
    const struct call *call = conn->flow->call;
    struct call plan = { .callee = call->callee, .nonce = call->nonce };
    struct ips *next = conn->state == CONN_CALLING ? ips : nullptr;
    while (next && !plan.path_count && (next = sibling_after(next)))
        plan.path_count = next->link->ops->paths(next->link, &plan.callee, plan.paths);
    if (!next || !sibling_adopt(next, conn))
        return false;
    if (!ips->counters[CALLS_HANDED_OVER]++) {
        conn_explain(ips, conn, why);
        log_line("trying %s in place of %s: %s", next->ptl.ops->name, ips->ptl.ops->name,
                 explanation());
    }
    begin(next, conn, &plan);
    return true;
}

void handshake_expire(struct ips *ips, struct conn *conn)
{
    if (ips->now < conn->flow->call->retry_at)
        return;
    bool is_silent = conn_is_silent(ips, conn);
    bool is_slow = ips->link->patience && conn_silence(ips, conn) >= ips->link->patience;
    if ((is_silent || is_slow) && hand_over(ips, conn, ENDED_UNANSWERED))
        return;
    if (is_silent)
        conn_end(ips, conn, ENDED_UNANSWERED);
    else
        try_again(ips, conn);
}

/* The connection whose call a greeting belongs to, or nullptr. */
static struct conn *find_call(struct ips *ips, const struct wire_greeting *greeting)
{
    struct conn *conn = conn_by_epid(ips, greeting->callee);
    const struct call *call = conn ? call_of(conn) : nullptr;
    if (call && call->nonce == greeting->nonce && greeting->path < call->path_count)
        return conn;
    ips->counters[DROPPED_STALE]++;
    return nullptr;
}

static void give_up_path(struct ips *ips, const struct wire_greeting *greeting, enum ending why)
{
    struct conn *conn = find_call(ips, greeting);
    /* Once a path has answered, only what becomes of a CONFIRM counts, and that has a cookie. */
    if (!conn || (conn->state == CONN_CONFIRMING && greeting->cookie != conn->flow->call->cookie))
        return;
    struct call *call = conn->flow->call;
    call->refused |= 1U << greeting->path;
    if (greeting->path == 0)
        conn->ending = why;
    if (conn->state == CONN_CONFIRMING || call->refused + 1 == 1U << call->path_count) {
        if (!hand_over(ips, conn, conn->ending))
            conn_end(ips, conn, conn->ending);
    } else if (call->refused + 1 == 1U << call->begun) {
        try_again(ips, conn);
    }
}

void handshake_bounced(struct ips *ips, const struct wire_greeting *packet)
{
    struct wire_greeting greeting = wire_swap_greeting(*packet);
    if (greeting.prefix.type == WIRE_HELLO || greeting.prefix.type == WIRE_CONFIRM)
        give_up_path(ips, &greeting, ENDED_NO_LISTENER);
}

static void on_challenge(struct ips *ips, const struct wire_greeting *packet)
{
    struct wire_greeting greeting = wire_swap_greeting(*packet);
    struct conn *conn = find_call(ips, &greeting);
    if (!conn)
        return;
    struct call *call = conn->flow->call;
    if (!is_proven(call->callee.secret, packet)) {
        ips->counters[DROPPED_UNPROVEN]++;
        return;
    }
    conn_hear(ips, conn);
    if (conn->state == CONN_CALLING) {
        conn_set_path(ips, conn, &call->paths[greeting.path], greeting.packet_size);
        conn->state = CONN_CONFIRMING;
        call->tries = 0;
    } else if (greeting.cookie == call->cookie) {
        return;
    }
    call->cookie = greeting.cookie;
    try_again(ips, conn);
}

/* ---- The callee ---- */

static uint32_t *era_of(struct ips *ips, uint64_t epid)
{
    return &ips->eras[epid % COOKIE_ERAS];
}

void handshake_forget(struct ips *ips, uint64_t epid)
{
    /* While we close, the others may be gone, and nobody is admitted. */
    for (ips = ips->closing ? nullptr : sibling_first(ips); ips; ips = sibling_after(ips))
        ++*era_of(ips, epid);
}

/* A cookie holds only while nothing changes between us and the caller. So a CONFIRM that is
 * replayed or delayed can neither bring a connection back nor displace a newer one. */
static uint64_t cookie_for(struct ips *ips, uint64_t id, uint64_t caller, const struct conn *known)
{
    uint64_t present = known && !call_of(known) ? known->id.key : 0;
    return proof_derive(ips->seed, FOR_COOKIE, id, present, *era_of(ips, caller)) | 1;
}

/* The first packet that bears the id tells the caller that it is in. */
static void welcome(struct ips *ips, struct conn *conn)
{
    struct flow *flow = conn->state == CONN_OPEN ? flow_wake(ips, conn) : nullptr;
    if (flow) {
        flow->ack_at = ips->now;
        enlist(&ips->sending, &flow->sending_link);
    }
}

/* Returns false if the caller has to ask again. */
static bool admit(struct ips *ips, struct conn *conn, const struct wire_greeting *greeting,
                  uint64_t id, const struct path *from)
{
    if (conn && !call_of(conn)) {
        /* The engine must hear the end of the old connection first. */
        if (conn->state == CONN_OPEN) {
            conn_end(ips_of(conn->link.ptl), conn, ENDED_REPLACED);
            ips->events++;
        }
        return false;
    }
    /* Of two crossed calls that have both got this far, the one from the lower epid wins. */
    if (conn && conn->state == CONN_CONFIRMING && greeting->callee < greeting->caller)
        return false;
    if (conn && conn->link.ptl != &ips->ptl && !sibling_adopt(ips, conn))
        return false;
    if (conn) {
        lookup_remove(&ips->by_id, &conn->id);
        conn->id.key = id;
        lookup_add(&ips->by_id, &conn->id);
    } else if (!(conn = conn_new(ips, greeting->caller, id, CONN_OPEN))) {
        return false;
    }
    conn_set_path(ips, conn, from, greeting->packet_size);
    conn_open(ips, conn);
    welcome(ips, conn);
    return true;
}

static void on_call(struct ips *ips, const struct wire_greeting *packet, const struct path *from)
{
    struct wire_greeting greeting = wire_swap_greeting(*packet);
    const uint8_t *secret = ips->addr->secret;
    bool is_for_us = greeting.prefix.version == WIRE_VERSION && greeting.callee == own_epid(ips) &&
                     greeting.caller != greeting.callee && !ips->closing;
    if (is_for_us && !proof_load()) {
        if (!ips->counters[DROPPED_UNPROVEN]++)
            log_line("cannot answer a peer: %s", explanation());
        return;
    }
    if (!is_for_us || !is_proven(secret, packet)) {
        ips->counters[DROPPED_UNPROVEN]++;
        greet(ips, from, WIRE_REFUSE, greeting, nullptr);
        return;
    }
    uint64_t id = id_for(secret, &greeting);
    struct conn *conn = conn_by_id(ips, id);
    if (conn) {
        ips->counters[DROPPED_STALE]++;
        if (greeting.prefix.type == WIRE_CONFIRM)
            welcome(ips, conn);
        return;
    }
    conn = sibling_conn(ips, greeting.caller);
    uint64_t cookie = cookie_for(ips, id, greeting.caller, conn);
    if (greeting.prefix.type == WIRE_CONFIRM) {
        if (greeting.cookie != cookie)
            ips->counters[DROPPED_STALE]++;
        else if (admit(ips, conn, &greeting, id, from))
            return;
    }
    greeting.cookie = cookie;
    greeting.packet_size =
        (uint16_t)min_size(ips->link->ops->packet_size(ips->link, from), WIRE_MAX_PACKET);
    greet(ips, from, WIRE_CHALLENGE, greeting, secret);
}

void handshake_input(struct ips *ips, const struct wire_greeting *packet, const struct path *from)
{
    if (packet->prefix.type == WIRE_CHALLENGE) {
        on_challenge(ips, packet);
    } else if (packet->prefix.type == WIRE_REFUSE) {
        struct wire_greeting greeting = wire_swap_greeting(*packet);
        give_up_path(ips, &greeting,
                     greeting.prefix.version == WIRE_VERSION ? ENDED_REFUSED : ENDED_VERSION);
    } else {
        on_call(ips, packet, from);
    }
}
