/* Which processors the ranks of one host run on. Whatever returns false has called explain. */
#ifndef MPSPAWN_BINDING_H
#define MPSPAWN_BINDING_H

#include <hwloc.h>

/* All zero asks for the default. */
struct binding {
    const struct unit *unit;
    const struct unit *spread; /* Consecutive ranks go to different ones of these. */
    hwloc_topology_t topology;
};

/* nullptr if there is none of that name. */
const struct unit *binding_unit(const char *name);

bool binding_prepare(struct binding *binding, int ranks);

/* Binds the calling process. index counts the ranks of this host. */
bool binding_apply(const struct binding *binding, int index);

/* Such as "is bound to core 1 (processors 1,9)". The caller frees it. */
char *binding_describe(const struct binding *binding, int index);

#endif
