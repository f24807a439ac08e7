/* Messages that wait for a receive, in the order they came.
 *
 * A long search builds an index of them all for the mask of that receive. Indexes are kept up to
 * date until the queue runs empty with little use made of them. */
#ifndef PSM_UNEXPECTED_H
#define PSM_UNEXPECTED_H

#include "base/pool.h"
#include "psm/mq/index.h"

enum message_kind {
    MESSAGE_EAGER,       /* bytes is the payload. */
    MESSAGE_OFFER,       /* The payload is still with the sender. */
    MESSAGE_KEYED_OFFER, /* And bytes is a key to read it. */
    MESSAGE_ORPHAN,      /* The sender was lost before all of it came. */
};

struct skua_message {
    struct list link;
    struct match_key key;
    struct alias *aliases; /* One for each index, in the order of the indexes. */
    size_t length;
    uint64_t send_id;
    uint32_t arrived; /* Of an eager payload. */
    uint8_t kind;
    uint8_t error; /* Of an orphan. */
    uint8_t size_class;
    bool labelled;
    uint64_t tail[]; /* The label, unless it is 0, and then the bytes. */
};

enum { MESSAGE_CLASS_STEP = 16, MESSAGE_CLASSES = 32 };

struct unexpected_queue {
    struct list line;
    size_t length;
    struct index *indexes;
    size_t searches; /* Of the indexes, since the line was last empty. */
    struct pool aliases;
    struct pool messages[MESSAGE_CLASSES];
};

void unexpected_init(struct unexpected_queue *queue);
/* The queue must be empty. */
void unexpected_fini(struct unexpected_queue *queue);

/* Appends a message with room for size bytes, or returns nullptr if out of memory. */
skua_message *unexpected_add(struct unexpected_queue *queue, skua_epaddr *source, skua_tag tag,
                             uint64_t label, size_t size);
/* The oldest message that matches, or nullptr. */
skua_message *unexpected_find(struct unexpected_queue *queue, const skua_match *match);
void unexpected_remove(struct unexpected_queue *queue, skua_message *message);
/* For a message that has been removed. */
void unexpected_free(struct unexpected_queue *queue, skua_message *message);

static inline unsigned char *message_bytes(skua_message *message)
{
    return (unsigned char *)(message->tail + message->labelled);
}

static inline uint64_t message_label(const skua_message *message)
{
    return message->labelled ? message->tail[0] : 0;
}

/* Whether it came from a pool, as every offer does. */
static inline bool message_is_small(const skua_message *message)
{
    return message->size_class < MESSAGE_CLASSES;
}

static inline skua_message *message_of(struct list *link)
{
    return container_of(link, skua_message, link);
}

#endif
