/* The part of the machine that this process may run on. skua-info shows what mpspawn binds to. */
#ifndef MPSPAWN_TOPOLOGY_H
#define MPSPAWN_TOPOLOGY_H

#include <hwloc.h>

/* On failure it has called explain. */
bool topology_load_allowed(hwloc_topology_t *topology);

#endif
