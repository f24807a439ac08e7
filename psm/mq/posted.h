/* Receives that wait for a message.
 *
 * They stand in a line, where a message that comes in order costs one compare. A long search moves
 * the whole line into indexes, one for each mask, so all that is indexed is older than the line.
 * While messages keep coming far out of order, receives go straight into the indexes. */
#ifndef PSM_POSTED_H
#define PSM_POSTED_H

#include "psm/mq/index.h"

struct posted {
    struct index_node node; /* In the line, equals is the link and key is nullptr. */
    struct match_key key;
    skua_tag mask;
    uint64_t age_rank; /* Set when indexed; the lowest is the oldest. */
};

struct posted_queue {
    struct list line;
    size_t indexed;
    struct index *indexes;
    uint64_t next_age_rank, last_taken_rank;
    size_t leaps; /* Matches far from the one before, since the indexes were last empty. */
    bool skip_line;
    struct list multis; /* Buffers for many messages; see multi.c. */
};

void posted_init(struct posted_queue *queue);
void posted_fini(struct posted_queue *queue);
void posted_remove(struct posted_queue *queue, struct posted *receive);
/* Removes and returns the oldest receive that accepts the message, or nullptr. */
struct posted *posted_take(struct posted_queue *queue, skua_epaddr *source, skua_tag tag);

void posted_add_indexed(struct posted_queue *queue, struct posted *receive);
/* Starts to fetch the receive that such a message will probably take, and what lies around it. */
void posted_prefetch(const struct posted_queue *queue, skua_epaddr *source, skua_tag tag);

/* Visits every receive, in no useful order. */
void posted_each(struct posted_queue *queue, void (*visit)(struct posted *receive, void *context),
                 void *context);

/* Moves the receives that name source, or all if it is nullptr, to a list linked by node.equals. */
void posted_extract(struct posted_queue *queue, const skua_epaddr *source, struct list *out);

static inline struct posted *posted_of(struct list *link)
{
    return container_of(link, struct posted, node.equals);
}

static inline bool posted_is_empty(const struct posted_queue *queue)
{
    return list_empty(&queue->line) && !queue->indexed;
}

INLINE bool posted_accepts(const struct posted *receive, const skua_epaddr *source, skua_tag tag)
{
    return tags_agree(&receive->key.tag, &tag, &receive->mask) &&
           (receive->key.source == source || !receive->key.source);
}

INLINE void posted_add(struct posted_queue *queue, struct posted *receive, const skua_match *match)
{
    receive->key.source = match->source;
    receive->key.tag.low = match->tag.low;
    receive->key.tag.high = match->tag.high;
    receive->mask.low = match->mask.low;
    receive->mask.high = match->mask.high;
    receive->node.key = nullptr;
    if (unlikely(queue->skip_line))
        posted_add_indexed(queue, receive);
    else
        list_append(&queue->line, &receive->node.equals);
}

/* The oldest receive, if it accepts the message and one compare can tell. It is in the line. */
INLINE struct posted *posted_first(struct posted_queue *queue, const skua_epaddr *source,
                                   skua_tag tag)
{
    struct list *first = queue->line.next;
    if (unlikely(queue->indexed || first == &queue->line ||
                 !posted_accepts(posted_of(first), source, tag)))
        return nullptr;
    return posted_of(first);
}

#endif
