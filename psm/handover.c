/* What transports need to pass a link from one to another. */
#include "psm/endpoint.h"

struct ptl *ptl_at(const struct ptl *any, size_t index)
{
    const skua_ep *ep = any->port->ep;
    return index < ep->port_count ? ep->ports[index].ptl : nullptr;
}

void ptl_moved(struct ptl_link *link)
{
    link->peer->port->counters[PEERS_CONNECTED]--;
    link->peer->port = link->ptl->port;
    link->peer->port->counters[PEERS_CONNECTED]++;
}
