#include "mpspawn/topology.h"

#include "base/error.h"

/* hwloc leaves out what the control group forbids, but not what taskset does. */
bool topology_load_allowed(hwloc_topology_t *topology)
{
    hwloc_cpuset_t allowed = hwloc_bitmap_alloc();
    bool loaded =
        allowed && hwloc_topology_init(topology) == 0 && hwloc_topology_load(*topology) == 0 &&
        hwloc_get_cpubind(*topology, allowed, HWLOC_CPUBIND_THREAD) == 0 &&
        hwloc_topology_restrict(*topology, allowed, HWLOC_RESTRICT_FLAG_REMOVE_CPULESS) == 0;
    if (!loaded)
        explain("cannot read the layout of the processors: %m");
    hwloc_bitmap_free(allowed);
    return loaded;
}
