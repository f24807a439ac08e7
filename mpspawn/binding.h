/* Which processors each rank runs on. Whatever returns false has called explain. */
#ifndef MPSPAWN_BINDING_H
#define MPSPAWN_BINDING_H

#include <hwloc.h>
#include <stdbool.h>

/* All zero asks for the default. */
struct binding {
    const struct unit *unit;
    int places; /* How many of the unit there are. */
    hwloc_topology_t topology;
};

/* Takes the argument of --bind-to. */
bool binding_choose(struct binding *binding, const char *name);

bool binding_prepare(struct binding *binding, int ranks);

/* Binds the calling process. */
bool binding_apply(const struct binding *binding, int rank);

#endif
