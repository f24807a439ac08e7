/* The transports of one endpoint that run this protocol. Between them they have at most one
 * connection to a peer. */
#include "ptl_ips/conn.h"

static struct ips *sibling_from(struct ips *ips, size_t index)
{
    for (struct ptl *ptl; (ptl = ptl_at(&ips->ptl, index)); index++)
        if (ptl->ops->connect == ips_connect)
            return ips_of(ptl);
    return nullptr;
}

struct ips *sibling_first(struct ips *ips)
{
    return sibling_from(ips, 0);
}

struct ips *sibling_after(struct ips *ips)
{
    size_t index = 0;
    while (ptl_at(&ips->ptl, index) != &ips->ptl)
        index++;
    return sibling_from(ips, index + 1);
}

struct conn *sibling_conn(struct ips *ips, uint64_t epid)
{
    struct conn *conn = nullptr;
    for (ips = sibling_first(ips); ips && !conn; ips = sibling_after(ips))
        conn = conn_by_epid(ips, epid);
    return conn;
}

bool sibling_adopt(struct ips *to, struct conn *conn)
{
    struct ips *from = ips_of(conn->link.ptl);
    if (!timers_reserve(&to->timers))
        return false;
    if (from->link->ops->give_up)
        from->link->ops->give_up(from->link, &conn->link);
    timers_remove(&from->timers, &conn->timer);
    timers_add(&to->timers, &conn->timer);
    lookup_remove(&from->by_id, &conn->id);
    lookup_add(&to->by_id, &conn->id);
    lookup_remove(&from->by_epid, &conn->epid);
    lookup_add(&to->by_epid, &conn->epid);
    list_detach(&conn->flow->sending_link);
    from->flows--;
    to->flows++;

    conn->link.ops = to->ptl.ops;
    conn->link.ptl = &to->ptl;
    ptl_moved(&conn->link);
    ips_read_clock(to);
    conn_hear(to, conn);
    /* Whoever sleeps has yet to learn of its timer. */
    ptl_wake(&to->ptl);
    ptl_need_tending(&to->ptl);
    return true;
}
