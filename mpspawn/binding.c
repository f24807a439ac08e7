#include "mpspawn/binding.h"

#include "base/error.h"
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
};

bool binding_choose(struct binding *binding, const char *name)
{
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (strcmp(units[i].name, name) == 0) {
            binding->unit = &units[i];
            return true;
        }
    }
    return fail(false, "--bind-to needs hwthread, core, l3, numa, package or none, not '%s'", name);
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

bool binding_prepare(struct binding *binding, int ranks)
{
    if (binding->unit == &units[NONE])
        return true;
    if (!topology_load_allowed(&binding->topology))
        return false;
    if (!binding->unit)
        binding->unit = default_unit(binding, ranks);
    binding->places = count(binding, binding->unit);
    if (binding->places <= 0)
        return fail(false, "cannot bind to %s: this host reports none", binding->unit->name);
    return true;
}

/* Neighbouring ranks get neighbouring units, which are the likeliest to share a cache. */
bool binding_apply(const struct binding *binding, int rank)
{
    if (binding->unit == &units[NONE])
        return true;
    unsigned index = (unsigned)(rank % binding->places);
    hwloc_obj_t place = hwloc_get_obj_by_type(binding->topology, binding->unit->type, index);
    if (hwloc_set_cpubind(binding->topology, place->cpuset, HWLOC_CPUBIND_THREAD) != 0)
        return fail(false, "cannot bind to %s %u: %m; try --bind-to none", binding->unit->name,
                    index);
    return true;
}
