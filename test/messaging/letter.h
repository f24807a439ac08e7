/* Tagged messages that check themselves. Buffers are unaligned and guarded, and on completion the
 * request is freed and a send's bytes are overwritten, so that any later use shows. */
#ifndef TEST_MESSAGING_LETTER_H
#define TEST_MESSAGING_LETTER_H

#include "test/messaging/suite.h"
#include "test/support/pattern.h"

/* Above the eager limit of every transport, and more than any of them buffers. */
enum { LARGE = 3 * MIB + 5 };

/* One size for each way in which a message may travel. */
static const size_t typical_sizes[] = { 0, 8, 200, 2900, 20000, 300001, LARGE };

/* The index is in size_at. */
#define EACH_TYPICAL_SIZE(size)                                                            \
    for (size_t size##_at = 0, size;                                                       \
         size##_at < COUNT_OF(typical_sizes) && ((size) = typical_sizes[size##_at], true); \
         size##_at++)

struct letter {
    skua_tag tag;
    size_t length;
    uint64_t stamp; /* Determines the bytes. */
    unsigned flags;
    size_t pack_step; /* Unless 0, a packer gives at most this much at a time. */
};

struct slot {
    skua_match match;
    size_t capacity;
    bool unpack;
    skua_message *claimed; /* Optional. */
};

struct op {
    skua_ep *ep;
    skua_req *req; /* Until done. */
    atomic_bool done;
    skua_status status;
    unsigned char *bytes;
    size_t size;
    /* letter.c's */
    unsigned char *block;
    bool sending;
    size_t pack_step;
    size_t next_offset;
};

static inline skua_match any_tag(skua_epaddr *source)
{
    return (skua_match){ .source = source };
}

static inline skua_match exactly(skua_epaddr *source, skua_tag tag)
{
    return (skua_match){ source, tag, { UINT64_MAX, UINT32_MAX } };
}

static inline skua_tag tag_of(uint64_t low)
{
    return (skua_tag){ .low = low };
}

/* A letter whose number is its tag and its stamp. */
static inline struct letter numbered(uint64_t number, size_t length)
{
    return (struct letter){ .tag = tag_of(number), .length = length, .stamp = number };
}

struct op *post_send(skua_epaddr *to, struct letter letter);
struct op *post_slot(struct node *node, struct slot slot);
struct op *post_recv(struct node *node, skua_match match, size_t capacity);
/* A receive of just that letter's tag and length. */
struct op *post_recv_of(struct node *node, skua_epaddr *source, struct letter letter);

/* Sleeps on the op's endpoint alone, which suits threads and processes. */
struct op *await(struct op *op);

/* These poll every node until the op is done, and free it. */
skua_err finish(struct op *op);
void expect_letter(struct op *recv, skua_epaddr *source, struct letter letter);

void assert_describes(const skua_status *status, skua_epaddr *peer, struct letter letter);

/* Sends a letter from a to b, and checks it. */
void pass_letter(const struct pair *pair, struct letter letter);

#endif
