/* What the hardware allows between two processes on one host, with no library in between.
 * The two sides make the same calls in the same order. Side 0 leads. */
#ifndef UTILS_BENCH_FLOOR_H
#define UTILS_BENCH_FLOOR_H

#include <stddef.h>
#include <stdint.h>

struct floor {
    struct floor_memory *memory;
    int id; /* What side 1 needs to join. */
    int side;
    uint64_t trips, fragments; /* So far, of the line and through the ring. */
    void (*idle)(void);        /* Optional; called during long waits. */
};

/* Both exit on failure. The memory goes away with the last process. */
void floor_create(struct floor *floor);
void floor_join(struct floor *floor, int id);
/* For sides that have found their own way to share that much zeroed memory. */
extern const size_t floor_memory_size;

/* The nanoseconds that a cache line takes to cross, on side 0. Lasts about a millisecond. */
double floor_line(struct floor *floor);

/* Copies count messages from side 0's buffer to side 1's through a bare ring, and waits for the
 * last to arrive. A buffer holds at least a cache line. */
void floor_stream(struct floor *floor, void *buffer, size_t size, uint64_t count);

#endif
