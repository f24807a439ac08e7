/* Making, finding and ending links. */
#include "base/membarrier.h"
#include "base/tree.h"
#include "ptl_am/shm.h"
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>

struct link *link_find(const struct shm *shm, uint64_t epid)
{
    uint64_t *const *node = tfind(&epid, &shm->link_tree, by_key64);
    return node ? container_of(*node, struct link, addr.epid) : nullptr;
}

struct link *link_new(struct shm *shm, const struct ptl_addr *addr)
{
    struct link *link = aligned_alloc(CACHE_LINE, round_up(sizeof *link, CACHE_LINE));
    if (!link)
        return nullptr;
    *link = (struct link){
        .base = { .ops = &ptl_am_ops,
                  .ptl = &shm->ptl,
                  .eager_limit = EAGER_LIMIT,
                  .stream_frame = STREAM_FRAME },
        .shm = shm,
        .addr = *addr,
        .token = (shm->tokens += 2) | 1,
    };
    if (!tsearch(&link->addr.epid, &shm->link_tree, by_key64)) {
        free(link);
        return nullptr;
    }
    shm->enrolled = shm->enrolled || fence_enrol();
    list_init(&link->out.blocks);
    list_init(&link->out.refused_link);
    list_init(&link->retry_link);
    list_init(&link->gifts);
    list_append(&shm->links, &link->links_link);
    return link;
}

/* Ends all but what a lingering link needs. */
static void retire(struct link *link)
{
    tdelete(&link->addr.epid, &link->shm->link_tree, by_key64);
    list_detach(&link->retry_link);
    list_detach(&link->out.refused_link);
    channel_close(link->shm, &link->crossing);
    if (!link->in.lane)
        return;
    receiving_stop(link);
    munmap(link->in.lane, sizeof *link->in.lane);
    munmap(link->in.hub, sizeof *link->in.hub);
    link->in.lane = nullptr;
}

void link_free(struct link *link)
{
    if (link->state != LINK_LINGERING)
        retire(link);
    sending_release_blocks(link, true);
    gifts_drop(link);
    channel_close(link->shm, &link->channel);
    if (link->out.lane)
        munmap(link->out.lane, sizeof *link->out.lane);
    list_remove(&link->links_link);
    free(link);
}

void shm_disconnect(struct ptl_link *base)
{
    struct link *link = link_of(base);
    direct_revoke(link);
    if (link->out.lane)
        link->out.lane->closed = true;
    if (link->in.lane)
        link->in.lane->closed = true;
    if (!link->channel || sending_release_blocks(link, false)) {
        link_free(link);
        return;
    }
    /* The peer sees the end, reads its lane dry and closes, and then the blocks are ours again. */
    retire(link);
    link->state = LINK_LINGERING;
    shutdown(link->channel->fd, SHUT_WR);
}
