/* Where allocated memory comes from. Many allocations share one sparse memfd, so as to spare
 * descriptors, and no part of it is used twice. Each is followed by a page that starts with a word
 * that reads 1 until it is freed. */
#ifndef PSM_HEAP_H
#define PSM_HEAP_H

#include "psm/ptl.h"

struct heap;

/* Fills in the region's base, fd and fd_offset, and sets *from. address may be nullptr. *current is
 * the endpoint's heap, and is nullptr when nothing is allocated from it. */
skua_err heap_allocate(struct heap **current, struct ptl_region *region, void *address,
                       struct heap **from);
void heap_free(struct heap **current, const struct ptl_region *region, struct heap *from);

/* How far behind an allocation's start its word lies, and where the next allocation starts. */
size_t heap_word_offset(size_t size);
size_t heap_extent(size_t size);

#endif
