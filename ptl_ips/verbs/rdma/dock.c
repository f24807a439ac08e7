/* The called end of a lane. Once connected, it is served by the device alone. */
#include "ptl_ips/verbs/rdma/state.h"

static void dock_drop(struct rdma *rdma, struct dock *dock)
{
    rdma->docks -= dock->qp != nullptr;
    pair_destroy(rdma, &dock->qp);
}

void docks_drop(struct partner *partner, uint64_t before_serial)
{
    for (size_t i = 0; i < MAX_LANES; i++)
        if (partner->docks[i].serial < before_serial)
            dock_drop(partner->rdma, &partner->docks[i]);
}

static bool any_rail_faces(const struct rdma *rdma, const struct port_address *port)
{
    for (size_t i = 0; i < rdma->params.rail_count; i++)
        if (verbs_rail_faces(rdma->tracks[i].rail, port))
            return true;
    return false;
}

/* A rail on the caller's subnet if there is one. Among equals, hosts that are wired alike pair up
 * by number. */
static enum way_state find_track(struct rdma *rdma, const struct note_end *theirs,
                                 struct track **track, struct way *way)
{
    bool is_routed = !any_rail_faces(rdma, &theirs->port);
    enum way_state state = WAY_NONE;
    for (size_t i = 0; i < rdma->params.rail_count && state == WAY_NONE; i++) {
        size_t rail = (theirs->rail + i) % rdma->params.rail_count;
        *track = &rdma->tracks[rail];
        if (track_is_usable(*track) &&
            (is_routed || verbs_rail_faces((*track)->rail, &theirs->port)))
            state = verbs_find_way(rdma->params.verbs, rail, &theirs->port, theirs->choice, way);
    }
    return state;
}

static void dock_open(struct rdma *rdma, struct dock *dock, struct track *track,
                      const struct way *way, struct note_end theirs)
{
    struct ibv_qp_cap cap = { 1, 1, 1, 1, 0 };
    dock->qp = pair_new(rdma, track, &cap);
    if (!dock->qp)
        return;
    rdma->docks++;
    dock->end = pair_describe(rdma, track, dock->qp);
    dock->end.mtu = theirs.mtu = (uint8_t)min_size(theirs.mtu, way->mtu);
    dock->end.reads = theirs.reads =
        (uint8_t)min_size(theirs.reads, (size_t)track->rail->limits.max_qp_rd_atom);
    if (!pair_connect(dock->qp, track, way, &theirs, true))
        dock_drop(rdma, dock);
}

/* Returns false if the call has to be repeated. */
static bool decide(struct rdma *rdma, struct dock *dock, const struct note_end *theirs)
{
    dock_drop(rdma, dock);
    if (!pairs_have_room(rdma, rdma->docks, theirs->is_spare))
        return true;
    struct track *track;
    struct way way;
    enum way_state state = find_track(rdma, theirs, &track, &way);
    if (state == WAY_READY)
        dock_open(rdma, dock, track, &way, *theirs);
    return state != WAY_PENDING;
}

void dock_on_call(struct rdma *rdma, struct ptl_link *link, struct note note)
{
    struct partner *partner = note.end.lane < MAX_LANES ? partner_get(rdma, link) : nullptr;
    if (!partner)
        return;
    struct dock *dock = &partner->docks[note.end.lane];
    if (note.serial < dock->serial ||
        (note.serial > dock->serial && !decide(rdma, dock, &note.end)))
        return;
    dock->serial = note.serial;
    note.end = dock->qp ? dock->end : (struct note_end){};
    note_answer(link, note);
}
