/* The life of a peer's one-sided state. */
#include "psm/rma/rma.h"

#include <stdlib.h>

skua_err rma_peer_make(skua_epaddr *peer)
{
    skua_err err = helper_serve_peers(peer->ep);
    if (err)
        return err;
    struct rma_peer *rma = malloc(sizeof *rma);
    if (!rma)
        return fail(SKUA_ERR_MEMORY, "no memory for one-sided operations");
    *rma = (struct rma_peer){ .peer = peer };
    list_init(&rma->all_views);
    list_init(&rma->live);
    list_init(&rma->answers_due);
    list_init(&rma->awaiting[FENCE]);
    list_init(&rma->awaiting[FLUSH]);
    list_init(&rma->viewed);
    peer->rma = rma;
    return SKUA_OK;
}

void rma_peer_fail(skua_epaddr *peer)
{
    struct rma_peer *rma = peer->rma;
    if (!rma)
        return;
    operations_fail(rma, peer->error);
    views_close(rma);
    regions_forget_viewer(rma);
}

void rma_peer_free(skua_epaddr *peer)
{
    struct rma_peer *rma = peer->rma;
    if (!rma)
        return;
    views_free(rma);
    flush_forget_peer(rma);
    free(rma);
}
