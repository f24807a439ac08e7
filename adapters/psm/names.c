/* What peers are called: the parts of an epid, host names and labels. */
#include "adapters/psm/shim.h"

#include "base/tree.h"
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* An epid's top bits give its kind. One that leads to a network holds an IPv4 address or LID in the
 * 32 bits above the context; one that is only good on its own host is otherwise random. */
enum { KIND_SHIFT = 60, KIND_LOCAL = 0xf, CONTEXT_BITS = 24 };

struct hostname {
    uint64_t nid;
    char text[];
};

struct label {
    struct list labelled;
    char text[];
};

static pthread_mutex_t hosts_lock = PTHREAD_MUTEX_INITIALIZER;
static void *hosts; /* A tsearch tree. */

static bool is_local(psm2_epid_t epid)
{
    return epid >> KIND_SHIFT == KIND_LOCAL;
}

uint64_t psm2_epid_nid(psm2_epid_t epid)
{
    return is_local(epid) ? 0 : (uint32_t)(epid >> CONTEXT_BITS);
}

uint64_t psm2_epid_context(psm2_epid_t epid)
{
    return epid % (UINT64_C(1) << (is_local(epid) ? KIND_SHIFT : CONTEXT_BITS));
}

uint64_t psm2_epid_port(psm2_epid_t epid)
{
    return psm2_epid_context(epid);
}

static bool add_hostname(uint64_t nid, const char *text)
{
    size_t size = strlen(text) + 1;
    struct hostname *name = malloc(sizeof *name + size);
    if (!name)
        return false;
    name->nid = nid;
    memcpy(name->text, text, size);
    pthread_mutex_lock(&hosts_lock);
    struct hostname **place = tsearch(name, &hosts, by_key64);
    if (!place || *place != name)
        free(place ? *place : name);
    if (place)
        *place = name;
    pthread_mutex_unlock(&hosts_lock);
    return place;
}

psm2_error_t psm2_map_nid_hostname(int count, const uint64_t *nids, const char **hostnames)
{
    psm2_error_t error = shim_check_started();
    if (error)
        return error;
    if (!nids || !hostnames)
        return shim_fail(nullptr, PSM2_PARAM_ERR, "map_nid_hostname needs nids and host names");
    for (int i = 0; i < count; i++)
        if (hostnames[i] && !add_hostname(nids[i], hostnames[i]))
            return shim_fail(nullptr, PSM2_NO_MEMORY, "no memory for a host name");
    return PSM2_OK;
}

void shim_free_hostnames(void)
{
    pthread_mutex_lock(&hosts_lock);
    tdestroy(hosts, free);
    hosts = nullptr;
    pthread_mutex_unlock(&hosts_lock);
}

/* Without memory the peer goes unlabelled. */
void psm2_epaddr_setlabel(psm2_epaddr_t epaddr, const char *label)
{
    if (!epaddr)
        return;
    size_t size = label ? strlen(label) + 1 : 0;
    struct label *copy = label ? malloc(sizeof *copy + size) : nullptr;
    skua_ep_lock(epaddr->ep->mq.engine);
    if (epaddr->label)
        list_remove(&epaddr->label->labelled);
    free(epaddr->label);
    epaddr->label = copy;
    if (copy) {
        memcpy(copy->text, label, size);
        list_append(&epaddr->ep->labelled, &copy->labelled);
    }
    skua_ep_unlock(epaddr->ep->mq.engine);
}

void shim_free_labels(psm2_ep_t ep)
{
    list_each (item, &ep->labelled)
        free(container_of(item, struct label, labelled));
}

static void name_as(struct shim_name *name, const char *text, psm2_epid_t epid)
{
    snprintf(name->text, sizeof name->text, "%.96s (epid %#" PRIx64 ")", text, epid);
}

struct shim_name shim_name_of(psm2_epid_t epid, psm2_epaddr_t peer)
{
    struct shim_name name;
    uint64_t nid = psm2_epid_nid(epid);
    pthread_mutex_lock(&hosts_lock);
    struct hostname **host = tfind(&nid, &hosts, by_key64);
    name_as(&name, host ? (*host)->text : "peer", epid);
    pthread_mutex_unlock(&hosts_lock);
    if (peer) {
        skua_ep_lock(peer->ep->mq.engine);
        if (peer->label)
            name_as(&name, peer->label->text, epid);
        skua_ep_unlock(peer->ep->mq.engine);
    }
    return name;
}
