/* What engines say to each other. Each frame is one of these headers, then any payload. */
#ifndef PSM_FRAME_H
#define PSM_FRAME_H

#include "psm/ptl.h"

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "frames are little-endian");

enum opcode {
    OP_TAGGED = 1,   /* frame_tagged: a whole message. */
    OP_TAGGED_FIRST, /* frame_first: the start of a message. */
    OP_AM,           /* frame_am, its arguments, and the start of its payload. */
    OP_MORE,         /* frame_head: more of the message that was started last. */
    OP_AM_CREDIT,    /* frame_head: value requests have been handled and answered. */
    OP_AM_REJECTED,  /* frame_head: there is no handler at index value. */
    OP_OFFER,        /* frame_offer: a large message waits for its receive. */
    OP_ASK,          /* frame_ask: the receiver wants the bytes before share. */
    OP_DATA,         /* frame_transfer: the next bytes that were asked for; value is a copy_cost. */
    OP_WROTE,        /* frame_transfer: the next value bytes were written directly. */
    OP_DONE,         /* frame_transfer: the receiver needs the send no more. */
    OP_RESTRAINT,    /* frame_head: quarter the link's eager limit value times. */
    OP_LABEL,        /* frame_transfer: id is the label of the tagged messages that follow. */
    OP_PUT,          /* frame_access, and the start of the data. */
    OP_GET,          /* frame_access */
    OP_ATOMIC,       /* frame_access, and the start of the operands. */
    OP_SYNC,         /* frame_access: only asks for an answer. */
    OP_ANSWER,       /* frame_head, and all that the oldest unanswered access fetched. */
    OP_LONG_ANSWER,  /* frame_head, and the start of that. A byte with the verdict ends it. */
    OP_REFUSAL,      /* frame_transfer: value is the verdict on an access to key id. */
    OP_LOOKUP,       /* frame_transfer: asks for a view of key id. */
    OP_VIEW,         /* frame_view */
    OP_REVOKE,       /* frame_transfer: the view of key id no longer holds. */
};

enum {
    FRAME_HAS_KEY = 1 << 0, /* OP_OFFER, OP_ASK */
    FRAME_RESUME = 1 << 1,  /* OP_ASK: the receiver has forgotten all from resume_at on. */
    FRAME_REFUSED = 1 << 0, /* OP_DONE: the receiver is closing. */
    /* OP_TAGGED_FIRST: say done once it has arrived, with or without a receive. */
    FRAME_ON_ARRIVAL = 1 << 0,
};

struct frame_head {
    uint16_t opcode;
    uint16_t flags;
    uint32_t value;
};

struct frame_tagged {
    struct frame_head head; /* value is the high part of the tag. */
    uint64_t tag_low;
};

struct frame_first {
    struct frame_tagged tagged;
    uint64_t length;
    uint64_t send_id; /* 0 unless the sender waits to hear. */
};

struct frame_offer {
    struct frame_first first;
    struct ptl_key key; /* To read the message. */
};

struct frame_transfer {
    struct frame_head head;
    uint64_t id; /* The one that the frame's reader gave out. */
};

struct frame_ask {
    struct frame_transfer transfer;
    uint64_t receive_id;
    uint64_t share;
    union {
        struct ptl_key key; /* To write into the receive buffer. */
        uint64_t resume_at;
    };
};

struct frame_am {
    uint16_t opcode;
    uint8_t handler;
    uint8_t nargs_and_flag;
    uint32_t length;
};

enum { AM_NARGS_MASK = 0x7f, AM_MAY_REPLY = 0x80 };

enum {
    ACCESS_LONG = 1 << 0,         /* The fields from blocks on are there. */
    ACCESS_SIGNALS = 1 << 1,      /* op is the signal's. */
    ACCESS_FETCHES = 1 << 2,      /* The answer brings bytes. */
    ACCESS_WANTS_ANSWER = 1 << 3, /* On OP_REFUSAL: this is that answer. */
};

struct frame_access {
    uint16_t opcode;
    uint16_t flags;
    uint8_t type, op;
    uint16_t unused;
    uint64_t key, offset;
    uint64_t length; /* Of each block. */
    uint64_t blocks;
    int64_t stride;
    uint64_t signal_key, signal_offset, signal_value;
};

enum { SHORT_ACCESS = offsetof(struct frame_access, blocks) };

enum { VIEW_UNKNOWN = 1 << 0, VIEW_HAS_KEY = 1 << 1, VIEW_ASK_AGAIN = 1 << 2 };

struct frame_view {
    struct frame_head head; /* value is the rights. */
    uint64_t key, size, fd_offset;
    struct ptl_key granted;
};

static_assert(sizeof(struct frame_head) == 8 && sizeof(struct frame_am) == 8 &&
                  sizeof(struct frame_tagged) == 16 && sizeof(struct frame_offer) == 56 &&
                  sizeof(struct frame_ask) == 56 && sizeof(struct frame_access) == 72 &&
                  sizeof(struct frame_view) == 56,
              "a new layout needs a new PTL_ADDR_VERSION");

static inline struct frame_tagged frame_tagged(enum opcode opcode, skua_tag tag)
{
    return (struct frame_tagged){ { .opcode = (uint16_t)opcode, .value = tag.high }, tag.low };
}

static inline skua_tag frame_tag(const struct frame_tagged *frame)
{
    return (skua_tag){ .low = frame->tag_low, .high = frame->head.value };
}

#endif
