#include "subnet/lookup.h"

#include "subnet/client.h"
#include "subnet/sa.h"
#include <infiniband/sa.h>
#include <stdio.h>
#include <string.h>

constexpr nsec_t RECORD_LIFE = 300 * SEC;
constexpr nsec_t ABSENCE_LIFE = 1 * SEC;

void lookups_init(struct lookups *lookups)
{
    *lookups = (struct lookups){ .asking = 0 };
    list_init(&lookups->fresh);
    list_init(&lookups->waiting);
}

/* The watch's own question cannot wait for the watch. */
static bool is_for_watch(const struct lookup *lookup)
{
    return lookup->query.attribute == UMAD_SA_ATTR_SM_INFO_REC;
}

static nsec_t timeout_of(const struct lookup *lookup)
{
    return earlier(lookup->subnet->opts.timeout, is_for_watch(lookup) ? WATCH_TIMEOUT : NEVER);
}

void lookup_start(skua_subnet *subnet, struct lookup *lookup)
{
    struct lookups *lookups = &subnet->lookups;
    lookup->subnet = subnet;
    lookup->key = cache_key(&lookup->query);
    lookup->started = clock_now();
    list_append(is_for_watch(lookup) ? &lookups->waiting : &lookups->fresh, &lookup->link);
    if (is_for_watch(lookup))
        lookups->look_again_at = 0;
}

/* Lets the cache see whether a new record contradicts the old ones. */
static void compare(skua_subnet *subnet, uint16_t attribute, const uint8_t *record)
{
    uint32_t base_mask = ~0U << subnet->port.vantage.lmc;
    const uint8_t *sm_info = record + offsetof(struct sm_record, info);
    switch (attribute) {
    case UMAD_SA_ATTR_SM_INFO_REC:
        cache_see_sm(&subnet->cache, field64(sm_info, IB_SMINFO_GUID_F),
                     field32(sm_info, IB_SMINFO_ACT_F));
        break;
    case UMAD_SA_ATTR_NODE_REC:
        cache_see_port(&subnet->cache, field64(record, IB_SA_NR_PORT_GUID_F),
                       (uint16_t)(field32(record, IB_SA_NR_LID_F) & base_mask));
        break;
    case UMAD_SA_ATTR_PATH_REC:
        cache_see_port(&subnet->cache,
                       field64(record + offsetof(struct ibv_path_record, dgid), IB_GID_GUID_F),
                       (uint16_t)(field32(record, IB_SA_PR_DLID_F) & base_mask));
        break;
    default:
        break;
    }
}

/* Other failures reach only those who were already waiting. */
static nsec_t life_of(const struct lookup *lookup, skua_subnet_err err)
{
    if (is_for_watch(lookup))
        return WATCH_PERIOD;
    return !err ? RECORD_LIFE : err == SKUA_SUBNET_ERR_NO_RECORDS ? ABSENCE_LIFE : 0;
}

static void answered(struct lookup *lookup, struct answer *answer)
{
    skua_subnet *subnet = lookup->subnet;
    subnet->lookups.asking--;
    subnet->lookups.look_again_at = earlier(subnet->lookups.look_again_at, clock_now() + MSEC);
    if (answer->err)
        snprintf(answer->why, sizeof answer->why, "%s", explanation());
    else
        compare(subnet, lookup->query.attribute, answer->record);
    /* When a handle closes, its claims lapse and others take over. */
    if (!subnet->closing)
        cache_store(&subnet->cache, lookup->key, answer, clock_now(), life_of(lookup, answer->err));
    lookup->done(lookup, answer->err, answer->record);
}

static void sa_answered(struct transaction *transaction, skua_subnet_err err,
                        const struct packet *response)
{
    struct answer answer = { .err = err };
    if (!err)
        answer.err = sa_read_record(response, answer.record);
    answered(container_of(transaction, struct lookup, transaction), &answer);
}

static void rdmacm_answered(struct rdmacm_request *request, skua_subnet_err err)
{
    struct answer answer = { .err = err };
    memcpy(answer.record, &request->path, sizeof request->path);
    answered(container_of(request, struct lookup, request), &answer);
}

static void ask(struct lookup *lookup)
{
    skua_subnet *subnet = lookup->subnet;
    subnet->lookups.asking++;
    subnet->lookups.path_queries += lookup->query.attribute == UMAD_SA_ATTR_PATH_REC;
    if (subnet->rdmacm) {
        lookup->request =
            (struct rdmacm_request){ .timeout = timeout_of(lookup), .done = rdmacm_answered };
        memcpy(&lookup->request.path, lookup->query.record, sizeof lookup->request.path);
        rdmacm_submit(subnet->rdmacm, &lookup->request);
    } else {
        sa_prepare(&lookup->transaction, UMAD_METHOD_GET, &lookup->query, timeout_of(lookup));
        lookup->transaction.done = sa_answered;
        lookup->transaction.urgent = is_for_watch(lookup);
        exchange_submit(&subnet->exchange, &lookup->transaction);
    }
}

static void consult(struct lookup *lookup, nsec_t now)
{
    skua_subnet *subnet = lookup->subnet;
    struct answer answer;
    switch (cache_consult(&subnet->cache, lookup->key, lookup->started, now, &answer)) {
    case CACHE_HIT:
        subnet->lookups.hits += !is_for_watch(lookup);
        if (answer.err)
            explain("%.*s", (int)sizeof answer.why, answer.why);
        lookup->done(lookup, answer.err, answer.record);
        break;
    case CACHE_PENDING:
        /* The asker may be more patient than we are. It gets a little longer, since its failure
         * would spare us a query. */
        if (now < deadline_after(lookup->started + CACHE_LEASE, timeout_of(lookup)))
            list_append(&subnet->lookups.waiting, &lookup->link);
        else
            ask(lookup);
        break;
    case CACHE_CLAIMED:
        ask(lookup);
        break;
    }
}

/* Consults for those that are in the list now, and returns how many they were. */
static size_t consult_all(struct list *list, nsec_t now)
{
    size_t count = 0;
    for (struct list *last = list->prev, *link = list; link != last; count++) {
        link = list->next;
        list_remove(link);
        consult(container_of(link, struct lookup, link), now);
    }
    return count;
}

void lookups_run(skua_subnet *subnet, nsec_t now)
{
    struct lookups *lookups = &subnet->lookups;
    if (lookups->asking && now >= lookups->renew_at) {
        cache_renew(&subnet->cache, now);
        lookups->renew_at = now + CACHE_LEASE / 8;
    }
    if (now >= lookups->look_again_at) {
        /* Less often with many, so that looking takes a small share of the time. */
        size_t count = consult_all(&lookups->waiting, now);
        lookups->look_again_at = now + MSEC + count * 2 * USEC;
    }
    if (!list_empty(&lookups->fresh) && watch_trusts(subnet, now))
        consult_all(&lookups->fresh, now);
}

nsec_t lookups_deadline(const skua_subnet *subnet)
{
    const struct lookups *lookups = &subnet->lookups;
    if (!list_empty(&lookups->fresh) && !subnet->watch.checking)
        return 0;
    return earlier(list_empty(&lookups->waiting) ? NEVER : lookups->look_again_at,
                   lookups->asking ? lookups->renew_at : NEVER);
}

bool lookups_pending(const struct lookups *lookups)
{
    return !list_empty(&lookups->fresh) || !list_empty(&lookups->waiting);
}

void lookups_abandon(struct lookups *lookups)
{
    while (lookups_pending(lookups)) {
        struct list *link =
            (list_empty(&lookups->fresh) ? &lookups->waiting : &lookups->fresh)->next;
        struct lookup *lookup = container_of(link, struct lookup, link);
        list_remove(link);
        lookup->done(lookup, handle_closed(), nullptr);
    }
}
