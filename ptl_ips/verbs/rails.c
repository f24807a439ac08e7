/* Takes the best ports of the survey, and says of each port what became of it. */
#include "ptl_ips/verbs/verbs.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

/* For buffers. Frames use a later rail only if the first does not reach the peer. */
enum { FIRST_BUDGET = 3 * MIB, LATER_BUDGET = FIRST_BUDGET / 4 };

constexpr nsec_t SA_TIMEOUT = 10 * SEC;

/* Its routes are gone. */
static void close_rail(struct rail *rail, struct station *station)
{
    sa_close(station);
    queue_close(&station->queue);
    if (rail->channel)
        ibv.destroy_comp_channel(rail->channel);
    if (rail->pd)
        ibv.dealloc_pd(rail->pd);
    if (rail->context)
        ibv.close_device(rail->context);
    *station = (struct station){};
}

void rails_close(struct verbs *verbs)
{
    for (size_t i = 0; i < verbs->rail_count; i++)
        queue_close(&verbs->stations[i].queue);
    routes_fini(verbs);
    for (size_t i = 0; i < verbs->rail_count; i++)
        close_rail(&verbs->rails[i], &verbs->stations[i]);
    free(verbs->facts);
}

/* Whether it may serve beside the first rail. */
static bool fits(const struct candidate *candidate, const struct candidate *first, size_t taken,
                 const struct ips_settings *settings)
{
    if (!first)
        return true;
    if (candidate->fabric != first->fabric)
        return fail(false, "%s is on a better kind of network", first->rail.name);
    if (candidate->speed < first->speed && !settings->net.ports[0])
        return fail(false, "%s is faster", first->rail.name);
    if (candidate->rail.address.mtu < first->rail.address.mtu)
        return fail(false, "%s has a larger MTU", first->rail.name);
    return taken < MAX_RAILS || fail(false, "%d ports are in use already", MAX_RAILS);
}

/* Half of the limit on locked memory is left for RDMA and for others. */
static size_t budget_per_rail(const struct survey *survey)
{
    size_t usable = 0;
    while (usable < min_size(survey->count, MAX_RAILS) && !survey->at[usable].flaw[0])
        usable++;
    struct rlimit limit;
    return getrlimit(RLIMIT_MEMLOCK, &limit) == 0 ? limit.rlim_cur / 2 / max_size(usable, 1) : 0;
}

static bool open_rail(struct verbs *verbs, const struct candidate *candidate, size_t budget,
                      const struct ips_settings *settings)
{
    size_t index = verbs->rail_count;
    struct rail *rail = &verbs->rails[index];
    struct station *station = &verbs->stations[index];
    *rail = candidate->rail;
    budget = min_size(budget, index ? LATER_BUDGET : FIRST_BUDGET);
    if (!(rail->context = ibv.open_device(candidate->device)) ||
        !(rail->pd = ibv.alloc_pd(rail->context)) ||
        !(rail->channel = ibv.create_comp_channel(rail->context)))
        explain("it cannot be opened: %m");
    /* An answer from the SA must come well before a caller gives up. */
    bool opened =
        rail->channel &&
        queue_open(&station->queue, rail, mtu_bytes(verbs->rails[0].address.mtu), budget) &&
        events_watch_rail(verbs, index) &&
        (rail->is_roce || sa_open(verbs, index, earlier(SA_TIMEOUT, settings->net_timeout / 2)));
    if (!opened)
        close_rail(rail, station);
    return opened;
}

static void note_use(struct port_fact *fact, const struct candidate *candidate,
                     const struct station *station)
{
    const struct rail *rail = &candidate->rail;
    char gid[INET6_ADDRSTRLEN], place[128];
    inet_ntop(AF_INET6, &rail->address.gid, gid, sizeof gid);
    if (rail->is_roce)
        snprintf(place, sizeof place, "RoCE v%d, GID %s (index %u)", 1 + rail->is_routable, gid,
                 rail->gid_index);
    else
        snprintf(place, sizeof place, "InfiniBand, LID %u, P_Key %#x, paths through %s",
                 rail->address.lid, rail->pkey, station->has_umad ? "umad" : "rdma_cm");
    const struct queue *queue = &station->queue;
    snprintf(fact->text, sizeof fact->text,
             "%s, %s, %g Gb/s, MTU %zu, %u receives, %u bytes inline%s", rail->name, place,
             candidate->speed / 1000.0, queue->mtu, queue->receive_depth, queue->max_inline,
             candidate->distance ? ", far from these cores" : "");
    fact->is_used = true;
}

static void take_ports(struct verbs *verbs, struct survey *survey,
                       const struct ips_settings *settings)
{
    const struct candidate *first = nullptr;
    size_t budget = budget_per_rail(survey);
    for (struct candidate *at = survey->at; at < survey->at + survey->count; at++) {
        struct port_fact *fact = &verbs->facts[verbs->fact_count++];
        if (!at->flaw[0] && !(fits(at, first, verbs->rail_count, settings) &&
                              open_rail(verbs, at, budget, settings)))
            candidate_reject(at);
        if (at->flaw[0]) {
            snprintf(fact->text, sizeof fact->text, "%s is not used: %s", at->rail.name, at->flaw);
            continue;
        }
        first = first ? first : at;
        note_use(fact, at, &verbs->stations[verbs->rail_count++]);
    }
    if (first && first->fabric != INFINIBAND)
        verbs->kind = first->fabric == ROCE_IPV4 ? HOST_IPV4 : HOST_IPV6;
}

skua_err rails_open(struct verbs *verbs, const struct ips_settings *settings)
{
    struct survey survey;
    skua_err err = survey_take(&survey, settings);
    if (!err && !(verbs->facts = calloc(survey.count, sizeof *verbs->facts)))
        err = fail(SKUA_ERR_MEMORY, "out of memory");
    if (!err)
        take_ports(verbs, &survey, settings);
    survey_fini(&survey);
    if (err || verbs->rail_count)
        return err;
    explain("%s", verbs->facts[0].text);
    for (size_t i = 1; i < verbs->fact_count; i++)
        explain("%s. %s", explanation(), verbs->facts[i].text);
    return SKUA_ERR_SYSTEM;
}
