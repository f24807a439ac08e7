/* The packets that docs/wire.md describes. Every number is little-endian. */
#ifndef PTL_IPS_WIRE_H
#define PTL_IPS_WIRE_H

#include "base/compiler.h"
#include <assert.h>
#include <endian.h>
#include <stdint.h>

enum {
    WIRE_VERSION = 1,
    WIRE_ALIGN = 8, /* Of packets, stream positions and records. */
    WIRE_MIN_PACKET = 512,
    WIRE_MAX_PACKET = 64 * KIB - WIRE_ALIGN,
    WIRE_MAX_RANGES = 32,
    WIRE_MAX_FRAME = 64 * KIB + 256,
    WIRE_MAX_RECORD = WIRE_MAX_FRAME + WIRE_ALIGN,
    /* A receiver holds at most this many bytes of one stream. */
    WIRE_MAX_HELD = 8 * MIB,
    /* What a sender may assume until it hears better. */
    WIRE_FIRST_WINDOW = 72 * KIB,
    WIRE_PROOF_SIZE = 16,
    WIRE_MAX_NOTE = 256,
};

/* Counters start just short of wrapping, so that every connection crosses zero. */
constexpr uint64_t WIRE_FIRST_SEQ = UINT64_MAX - 4095;
constexpr uint32_t WIRE_FIRST_MARK = UINT32_MAX - 4095;

enum wire_type {
    WIRE_DATA = 1,
    WIRE_ACK,
    WIRE_BYE,
    WIRE_RESET,
    WIRE_HELLO,
    WIRE_CHALLENGE,
    WIRE_CONFIRM,
    WIRE_REFUSE,
    WIRE_NOTE,
    /* Verbs links keep these two to themselves. */
    WIRE_WHO,
    WIRE_HERE,
    WIRE_UNHEARD,
};

/* These share a byte with the type. */
enum {
    WIRE_TYPE_MASK = 0x0f,
    WIRE_URGENT = 0x10,  /* Acknowledge at once. */
    WIRE_BACKLOG = 0x20, /* The sender has more than it may send. */
    WIRE_HOLES = 0x40,   /* There are ranges that this packet does not list, so ignore echo. */
    WIRE_LATE = 0x80,    /* A packet was overtaken on its way here. */
};

struct wire_prefix {
    uint8_t version;
    uint8_t type;
    uint16_t length; /* Of the whole packet. */
};

/* Starts DATA, ACK, BYE, RESET, NOTE and UNHEARD. */
struct wire_header {
    struct wire_prefix prefix;
    uint16_t window; /* KiB beyond ack that the receiver has memory for. */
    uint16_t share;  /* KiB that may wait in the receiver's link. */
    uint64_t id;     /* The connection, with the low bit set on packets to the caller. */
    uint64_t seq;    /* The stream position of the first byte. */
    uint64_t ack;    /* Everything before this position has arrived. */
    uint32_t mark;   /* Counts all that was ever sent, resent bytes too, up to this packet's end. */
    uint32_t echo;   /* The highest mark that has arrived. */
};

/* Follows an ACK's header: bytes that arrived early, as distances from ack. */
struct wire_range {
    uint32_t start, end;
};

/* HELLO, CHALLENGE, CONFIRM and REFUSE. */
struct wire_greeting {
    struct wire_prefix prefix;
    uint16_t packet_size; /* The largest that the sender's side of the path carries. */
    uint16_t path;        /* Which of the callee's addresses the caller tried. */
    uint64_t caller, callee;
    uint64_t nonce;
    uint64_t cookie;
    uint8_t proof[WIRE_PROOF_SIZE];
};

static_assert(sizeof(struct wire_header) == 40, "a new layout needs a new WIRE_VERSION");
static_assert(sizeof(struct wire_greeting) == 56, "a new layout needs a new WIRE_VERSION");

static inline enum wire_type wire_type_of(const struct wire_prefix *prefix)
{
    return (enum wire_type)(prefix->type & WIRE_TYPE_MASK);
}

/* These two convert in either direction. */
static inline struct wire_header wire_swap_header(struct wire_header header)
{
    header.prefix.length = htole16(header.prefix.length);
    header.window = htole16(header.window);
    header.share = htole16(header.share);
    header.id = htole64(header.id);
    header.seq = htole64(header.seq);
    header.ack = htole64(header.ack);
    header.mark = htole32(header.mark);
    header.echo = htole32(header.echo);
    return header;
}

static inline struct wire_greeting wire_swap_greeting(struct wire_greeting greeting)
{
    greeting.prefix.length = htole16(greeting.prefix.length);
    greeting.packet_size = htole16(greeting.packet_size);
    greeting.path = htole16(greeting.path);
    greeting.caller = htole64(greeting.caller);
    greeting.callee = htole64(greeting.callee);
    greeting.nonce = htole64(greeting.nonce);
    greeting.cookie = htole64(greeting.cookie);
    return greeting;
}

/* A stream is a run of records: a frame's size in 8 bytes, the frame, and padding. */
static inline size_t wire_record_size(size_t frame_size)
{
    return WIRE_ALIGN + round_up(frame_size, WIRE_ALIGN);
}

static inline size_t wire_align_down(size_t size)
{
    return size & ~(size_t)(WIRE_ALIGN - 1);
}

static inline bool seq_before(uint64_t a, uint64_t b)
{
    return (int64_t)(a - b) < 0;
}

static inline uint64_t seq_min(uint64_t a, uint64_t b)
{
    return seq_before(a, b) ? a : b;
}

static inline uint64_t seq_max(uint64_t a, uint64_t b)
{
    return seq_before(a, b) ? b : a;
}

static inline bool mark_before(uint32_t a, uint32_t b)
{
    return (int32_t)(a - b) < 0;
}

#endif
