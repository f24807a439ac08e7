/* What the two ends of RDMA tell each other, as docs/rdma.md describes. Numbers are little-endian.
 */
#ifndef PTL_IPS_VERBS_RDMA_NOTE_H
#define PTL_IPS_VERBS_RDMA_NOTE_H

#include "ptl_ips/verbs/rdma.h"
#include <string.h>

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "notes are little-endian");

enum {
    MAX_LANES = 8,
    /* A reader asks for a piece only when it has the one this many places before. */
    PIECE_WINDOW = 8,
};

enum note_type {
    NOTE_CALL = 1, /* Make the far end of this lane. */
    NOTE_HANG_UP,  /* Drop those of all earlier calls. */
    NOTE_PIECE,    /* Register this piece of a buffer. */
    NOTE_ANSWER = 0x80,
};

/* One end of a lane. */
struct note_end {
    struct port_address port;
    uint32_t qp_number; /* 0 refuses the call. */
    uint32_t first_psn;
    uint8_t lane, choice;
    uint8_t rail, rail_count;
    uint8_t mtu;   /* An enum ibv_mtu. */
    uint8_t reads; /* How many may be under way. */
    uint8_t ack_delay;
    uint8_t is_spare; /* The caller has another lane. */
};

struct note_piece {
    uint64_t exposure;
    uint64_t number;
    uint64_t oldest; /* The pieces before this one have been read. */
    uint32_t rail;
    uint32_t rkey; /* 0 refuses. */
};

/* A question is repeated until it is answered. The answer is the same note, filled in. */
struct note {
    uint8_t type;
    uint8_t unused[7];
    uint64_t serial; /* Rises with each new question of an endpoint. */
    union {
        struct note_end end;
        struct note_piece piece;
    };
};

/* The inside of a ptl_key. An rkey of 0 stands for none. */
struct key {
    uint64_t address; /* With KEY_IN_PIECES or without. */
    union {
        uint32_t rkeys[MAX_RAILS];
        struct {
            uint64_t exposure;
            uint32_t first_rkey;
            uint16_t piece_kib;
            uint16_t first_rail;
        };
    };
};

constexpr uint64_t KEY_IN_PIECES = UINT64_C(1) << 63;

static_assert(sizeof(struct note) == 56 && sizeof(struct key) == sizeof(struct ptl_key),
              "a new layout needs a new WIRE_VERSION");

static inline struct key key_unpack(const struct ptl_key *packed)
{
    struct key key;
    memcpy(&key, packed, sizeof key);
    return key;
}

static inline void key_pack(struct key key, struct ptl_key *packed)
{
    memcpy(packed, &key, sizeof key);
}

static inline bool key_is_in_pieces(const struct key *key)
{
    return key->address & KEY_IN_PIECES;
}

#endif
