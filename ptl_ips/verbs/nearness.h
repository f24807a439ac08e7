/* Which devices are nearest to the calling thread's cores. */
#ifndef PTL_IPS_VERBS_NEARNESS_H
#define PTL_IPS_VERBS_NEARNESS_H

struct hwloc_topology;

/* Reading the topology is slow. nullptr if it cannot be done. */
struct hwloc_topology *nearness_open(void);
void nearness_close(struct hwloc_topology *topology);

/* How many levels of the topology lie between a device and the first that has one of the cores.
 * It is 0 for a device that the topology does not show. */
unsigned nearness_distance(struct hwloc_topology *topology, const char *device);

#endif
