/* A transport between two endpoints of one process, whose frames wait where a test can reach them.
 * It keeps borrowed memory until its next poll, and checks every key. */
#ifndef TEST_FUZZ_WIRE_H
#define TEST_FUZZ_WIRE_H

#include "base/list.h"
#include "psm/ptl.h"

/* The bytes end where their memory does. */
struct wire_frame {
    struct list link;
    size_t size;
    alignas(8) uint8_t bytes[];
};

/* Which optional ops the links made from now on have. */
enum {
    WIRE_LENDS = 1,
    WIRE_READS = 2,
    WIRE_WRITES = 4,
    WIRE_FAILS = 8,
    WIRE_PROMPT = 16,
    WIRE_OFFLOADS = 32
};
extern unsigned wire_traits;

/* The frames that are on their way to the link's endpoint. */
struct list *wire_inbox(struct ptl_link *link);
/* Adds a frame before that place in an inbox, and returns its bytes. */
uint8_t *wire_insert(struct list *before, size_t size);
void wire_discard(struct wire_frame *frame);

#endif
