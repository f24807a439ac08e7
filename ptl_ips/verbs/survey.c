#include "ptl_ips/verbs/survey.h"

#include "base/memfd.h"
#include "ptl_ips/verbs/nearness.h"
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>

enum { SPARE_DESCRIPTORS = 4 };

void candidate_reject(struct candidate *candidate)
{
    snprintf(candidate->flaw, sizeof candidate->flaw, "%s", explanation());
}

static bool names(const char *item, const char *port)
{
    size_t size = strcspn(item, ",");
    return strncmp(item, port, size) == 0 && (!port[size] || port[size] == ':');
}

/* Where the list has the port or its device, or SIZE_MAX. */
static size_t place_in(const char *list, const char *port)
{
    for (const char *item = list; *item; item += strcspn(item, ",") + 1)
        if (names(item, port))
            return (size_t)(item - list);
    return *list ? SIZE_MAX : 0;
}

static bool add_device(struct survey *survey, struct port_query *query, struct ibv_device *device)
{
    struct ibv_device_attr limits = {};
    query->context = ibv.open_device(device);
    int error = query->context ? ibv.query_device(query->context, &limits) : errno;
    size_t ports = max_size(limits.phys_port_cnt, 1);
    struct candidate *all = reallocarray(survey->at, survey->count + ports, sizeof *all);
    for (unsigned port = 1; all && port <= ports; port++) {
        survey->at = all;
        struct candidate *candidate = &all[survey->count++];
        *candidate = (struct candidate){ .device = device,
                                         .rail = { .limits = limits, .port = (uint8_t)port } };
        struct rail *rail = &candidate->rail;
        snprintf(rail->name, sizeof rail->name, "%s:%u", device->name, rail->port);
        candidate->place = place_in(query->settings->net.ports, rail->name);
        if (!limits.phys_port_cnt)
            explain("it cannot be opened: %s", strerror(error));
        if (!limits.phys_port_cnt || !port_judge(query, candidate))
            candidate_reject(candidate);
    }
    if (query->context)
        ibv.close_device(query->context);
    return all;
}

/* A device that is broken or hidden from libibverbs is no fault of the list. */
static skua_err check_list(const struct survey *survey, const char *list)
{
    for (const char *item = list; *item; item += strcspn(item, ",") + 1) {
        bool has_device = false, has_port = false;
        for (const struct candidate *at = survey->at; at < survey->at + survey->count; at++) {
            has_device |= at->rail.limits.phys_port_cnt &&
                          strncmp(item, at->rail.name, strcspn(at->rail.name, ":") + 1) == 0;
            has_port |= names(item, at->rail.name);
        }
        if (has_device && !has_port)
            return fail(SKUA_ERR_ARGUMENT, "SKUA_NET names %.*s, but the device has no such port",
                        (int)strcspn(item, ","), item);
    }
    return SKUA_OK;
}

/* ---- Order ---- */

/* The kind of fabric and the speed weigh most, so that ranks on different cores still meet. */
static int compare(const void *first, const void *second)
{
    const struct candidate *a = first, *b = second;
    const size_t keys[][2] = { { !!a->flaw[0], !!b->flaw[0] },
                               { a->place, b->place },
                               { a->fabric, b->fabric },
                               { b->speed, a->speed },
                               { a->distance, b->distance } };
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (keys[i][0] != keys[i][1])
            return keys[i][0] < keys[i][1] ? -1 : 1;
    return strverscmp(a->rail.name, b->rail.name);
}

static void measure_distances(struct survey *survey)
{
    const struct candidate *best = survey->at;
    bool has_rival = false;
    for (const struct candidate *other = best; other < best + survey->count; other++)
        has_rival |= !other->flaw[0] && other->device != best->device &&
                     other->fabric == best->fabric && other->speed == best->speed;
    struct hwloc_topology *topology = has_rival ? nearness_open() : nullptr;
    if (!topology)
        return;
    for (size_t i = 0; i < survey->count; i++)
        survey->at[i].distance = nearness_distance(topology, survey->at[i].device->name);
    nearness_close(topology);
}

/* Short of descriptors, libibverbs gives other reasons, and may do without a provider for good. */
static bool has_descriptors_to_spare(void)
{
    int fds[SPARE_DESCRIPTORS];
    size_t count = 0;
    while (count < COUNT_OF(fds) && (fds[count] = eventfd(0, EFD_CLOEXEC)) >= 0)
        count++;
    for (size_t i = 0; i < count; i++)
        close_fd(&fds[i]);
    return count == COUNT_OF(fds);
}

skua_err survey_take(struct survey *survey, const struct ips_settings *settings)
{
    *survey = (struct survey){};
    if (!has_descriptors_to_spare())
        return fail(SKUA_ERR_SYSTEM, "cannot list the RDMA devices: %m");
    survey->devices = ibv.get_device_list(nullptr);
    if (!survey->devices)
        return fail(SKUA_ERR_SYSTEM, "cannot list the RDMA devices: %m (is ib_uverbs loaded?)");
    if (!survey->devices[0])
        return fail(SKUA_ERR_SYSTEM, "libibverbs cannot use this host's RDMA devices; install "
                                     "ibverbs-providers, and check /dev/infiniband");
    struct port_query query = { .settings = settings };
    interfaces_find(&(struct net_choice){}, &query.interfaces);
    bool added = true;
    for (struct ibv_device **device = survey->devices; added && *device; device++)
        added = add_device(survey, &query, *device);
    free(query.interfaces.at);
    if (!added)
        return fail(SKUA_ERR_MEMORY, "out of memory");
    qsort(survey->at, survey->count, sizeof *survey->at, compare);
    if (!settings->net.ports[0]) {
        measure_distances(survey);
        qsort(survey->at, survey->count, sizeof *survey->at, compare);
    }
    return check_list(survey, settings->net.ports);
}

void survey_fini(struct survey *survey)
{
    if (survey->devices)
        ibv.free_device_list(survey->devices);
    free(survey->at);
}
