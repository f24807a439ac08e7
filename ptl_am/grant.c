/* Passing allocated memory to a peer. Its memfd goes over the socket, ahead of the frame that holds
 * its serial number. */
#include "base/memfd.h"
#include "ptl_am/shm.h"
#include <stdlib.h>

struct gift {
    struct list link;
    uint64_t serial;
    int fd;
};

bool shm_grant(struct ptl_link *base, const struct ptl_region *region, struct ptl_key *key)
{
    struct link *link = link_of(base);
    if (region->fd < 0 || link->state != LINK_OPEN || !link->channel)
        return false;
    *key = (struct ptl_key){ { ++link->grants } };
    return memfd_send(link->channel->fd, &link->grants, sizeof link->grants, &region->fd, 1) >= 0;
}

void gifts_keep(struct link *link, uint64_t serial, int fd)
{
    struct gift *gift = malloc(sizeof *gift);
    if (!gift) {
        close_fd(&fd);
        return;
    }
    *gift = (struct gift){ .serial = serial, .fd = fd };
    list_append(&link->gifts, &gift->link);
}

/* Returns the descriptor with this serial number, or -1, and closes those before it. */
static int take_gift(struct link *link, uint64_t serial)
{
    int fd = -1;
    list_each (item, &link->gifts) {
        struct gift *gift = container_of(item, struct gift, link);
        if (gift->serial > serial)
            break;
        if (gift->serial == serial && fd < 0)
            fd = gift->fd;
        else
            close_fd(&gift->fd);
        list_remove(item);
        free(gift);
    }
    return fd;
}

void gifts_drop(struct link *link)
{
    int fd = take_gift(link, UINT64_MAX);
    close_fd(&fd);
}

int shm_map(struct ptl_link *base, const struct ptl_key *key)
{
    struct link *link = link_of(base);
    while (list_empty(&link->gifts) && handshake_hear_ahead(link))
        continue;
    return take_gift(link, key->words[0]);
}
