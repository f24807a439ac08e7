/* The shared memory. A sender makes all that it writes into, so it need not wait for its peer.
 *
 * Each endpoint has one hub, which all its peers map, and one lane for each peer that it sends to.
 * A frame takes one slot of the lane. If it does not fit there, the slot says where it is: in one
 * of the hub's blocks, or in the lane's spare when other peers hold them all. */
#ifndef PTL_AM_LAYOUT_H
#define PTL_AM_LAYOUT_H

#include "psm/ptl.h"
#include <stdatomic.h>

enum {
    SLOT_BYTES = CACHE_LINE - sizeof(uint64_t),
    /* A lane starts within one page, and doubles whenever the sender finds it full. */
    LANE_HEAD_LINES = 4,
    FIRST_SLOTS = 4 * KIB / CACHE_LINE - LANE_HEAD_LINES,
    MOST_SLOTS = 64 * KIB / CACHE_LINE - LANE_HEAD_LINES,
    SPARE_BYTES = 4 * KIB,
    BLOCK_BYTES = 32 * KIB + 2 * CACHE_LINE, /* Round sizes fit, with their headers. */
    BLOCKS = 48,
    GATES = 8,
    BELL_BITS = 64,
};

/* A slot's header: its turn in the high half, then these flags, then the frame's size. */
enum {
    SLOT_LAST = 1 << 24,    /* The next slot is the lane's first. */
    SLOT_OUTSIDE = 1 << 25, /* bytes holds the frame's offset: in the blocks, then in the spare. */
    SLOT_SIZE_MASK = SLOT_LAST - 1,
};

struct slot {
    _Atomic uint64_t header;
    union {
        unsigned char bytes[SLOT_BYTES];
        uint32_t offset;
    };
};

/* For the frame that has count frames before it. Never 0, which is what fresh memory holds. */
static inline uint32_t turn_of(uint32_t count)
{
    return 2 * count + 1;
}

/* lane.bell: what the sender does after each frame. Otherwise 1 + the bit to set in hub.rung. */
constexpr uint32_t BELL_SILENT = 0; /* Nothing: the receiver polls this lane. */
constexpr uint32_t BELL_UNKNOWN =
    UINT32_MAX; /* Write to the socket: the receiver has yet to see this lane. */

struct lane {
    alignas(CACHE_LINE) _Atomic uint32_t bell;
    _Atomic uint32_t starved; /* The sender sleeps until there is room. */
    _Atomic uint32_t closed;  /* Either side has left in good order. */
    _Atomic uint64_t reader;  /* The token of the one link that may read it, or 0. */
    /* For the buffers that the sender lets its peer write; see direct.c. */
    alignas(CACHE_LINE) _Atomic uint64_t gates[GATES];
    /* Alone in a pair of lines, since processors fetch them in pairs. */
    alignas(2 * CACHE_LINE) _Atomic uint32_t consumed;
    alignas(2 * CACHE_LINE) struct slot slots[MOST_SLOTS];
    unsigned char spare[SPARE_BYTES];
};
static_assert(offsetof(struct lane, slots) == LANE_HEAD_LINES * CACHE_LINE &&
                  sizeof(struct slot) == CACHE_LINE,
              "a new layout needs a new PTL_ADDR_VERSION");

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the bell has a page to itself. */
struct hub {
    _Atomic uint64_t rung;   /* Each bit stands for a group of lanes that lead here. */
    _Atomic uint32_t asleep; /* Unless 0, names a sleep: whoever rings must also poke. */
    alignas(4 * KIB) unsigned char blocks[BLOCKS * BLOCK_BYTES];
};

/* The first message each way on the socket, with the sender's lane and hub. Any later one is a
 * single byte that means "look at my lane", or eight with allocated memory; see grant.c. */
struct hello {
    uint8_t version;
    uint8_t numa_node;
    uint8_t enrolled; /* A heavy fence reaches the sender. */
    uint8_t unused[5];
    uint64_t epid;
    uint8_t secret[SKUA_KEY_SIZE]; /* The receiver's, from the side that dialled. */
    uint64_t token, token_address; /* To be found in the sender's memory while the link lasts. */
};

#endif
