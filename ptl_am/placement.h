/* Puts memory on the NUMA node of its reader. Nodes are numbered from 1 here; 0 is unknown. */
#ifndef PTL_AM_PLACEMENT_H
#define PTL_AM_PLACEMENT_H

#include <stddef.h>
#include <stdint.h>

uint8_t placement_here(void);

/* Asks that untouched pages go to node. Returns false, with no harm done, if that cannot be had. */
bool placement_prefer(void *memory, size_t size, uint8_t node);

#endif
