#include "mpspawn/binding.h"

#include "base/error.h"
#include "mpspawn/memory.h"
#include "mpspawn/topology.h"
#include <string.h>

struct unit {
    const char *name;
    hwloc_obj_type_t type;
};

enum { NONE, HWTHREAD, CORE };

static const struct unit units[] = {
    [NONE] = { "none", HWLOC_OBJ_MACHINE }, [HWTHREAD] = { "hwthread", HWLOC_OBJ_PU },
    [CORE] = { "core", HWLOC_OBJ_CORE },    { "l3", HWLOC_OBJ_L3CACHE },
    { "numa", HWLOC_OBJ_NUMANODE },         { "package", HWLOC_OBJ_PACKAGE },
    { "socket", HWLOC_OBJ_PACKAGE },
};

const struct unit *binding_unit(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (strcmp(units[i].name, name) == 0)
            return &units[i];
    return nullptr;
}

static int count(const struct binding *binding, const struct unit *unit)
{
    return hwloc_get_nbobjs_by_type(binding->topology, unit->type);
}

/* With more ranks than processors, the kernel balances them better than a fixed assignment. */
static const struct unit *default_unit(const struct binding *binding, int ranks)
{
    if (ranks <= count(binding, &units[CORE]))
        return &units[CORE];
    return &units[ranks <= count(binding, &units[HWTHREAD]) ? HWTHREAD : NONE];
}

static bool expect_some(const struct binding *binding, const char *verb, const struct unit *unit)
{
    return count(binding, unit) > 0 ||
           fail(false, "cannot %s %s: this host reports none", verb, unit->name);
}

bool binding_prepare(struct binding *binding, int ranks)
{
    if (binding->unit == &units[NONE])
        return true;
    if (!topology_load_allowed(&binding->topology))
        return false;
    if (!binding->unit)
        binding->unit = default_unit(binding, ranks);
    if (!binding->spread)
        binding->spread = &units[NONE];
    if (!expect_some(binding, "bind to", binding->unit) ||
        !expect_some(binding, "map by", binding->spread))
        return false;
    /* To spread over units no larger than a rank's own is to take those in turn. */
    if (count(binding, binding->spread) >= count(binding, binding->unit))
        binding->spread = &units[NONE];
    return true;
}

/* Takes the first unit of each domain, then the second of each that has one, and so on, so that no
 * unit has two ranks before all have one. With the whole host as the one domain, neighbouring
 * ranks get neighbouring units, which are the likeliest to share a cache. */
static hwloc_obj_t place_of(const struct binding *binding, int index)
{
    hwloc_topology_t topology = binding->topology;
    hwloc_obj_type_t type = binding->unit->type;
    int places = count(binding, binding->unit), skip = index % places;
    for (int turn = 0; turn < places; turn++) {
        hwloc_obj_t domain = nullptr;
        while ((domain = hwloc_get_next_obj_by_type(topology, binding->spread->type, domain))) {
            hwloc_obj_t place =
                hwloc_get_obj_inside_cpuset_by_type(topology, domain->cpuset, type, (unsigned)turn);
            if (place && skip-- == 0)
                return place;
        }
    }
    return hwloc_get_obj_by_type(topology, type, (unsigned)(index % places));
}

bool binding_apply(const struct binding *binding, int index)
{
    if (binding->unit == &units[NONE])
        return true;
    hwloc_obj_t place = place_of(binding, index);
    if (hwloc_set_cpubind(binding->topology, place->cpuset, HWLOC_CPUBIND_THREAD) != 0)
        return fail(false, "cannot bind to %s %u: %m; try --bind-to none", binding->unit->name,
                    place->logical_index);
    return true;
}

char *binding_describe(const struct binding *binding, int index)
{
    if (binding->unit == &units[NONE])
        return format_text("is not bound");
    hwloc_obj_t place = place_of(binding, index);
    char processors[KIB];
    hwloc_bitmap_list_snprintf(processors, sizeof processors, place->cpuset);
    return format_text("is bound to %s %u (processors %s)", binding->unit->name,
                       place->logical_index, processors);
}
