#include "psm/mq/posted.h"

enum {
    LONG_SEARCH = 16,
    /* So many indexes stay when they are empty, to be filled again without growing. */
    KEPT_INDEXES = 4,
};

void posted_init(struct posted_queue *queue)
{
    *queue = (struct posted_queue){};
    list_init(&queue->line);
    list_init(&queue->multis);
}

void posted_fini(struct posted_queue *queue)
{
    while (queue->indexes)
        index_delete(&queue->indexes);
}

/* nullptr if out of memory. */
static struct index *index_for(struct posted_queue *queue, const struct posted *receive)
{
    bool by_source = receive->key.source;
    struct index **place = index_place(&queue->indexes, &receive->mask, by_source);
    if (!*place)
        *place = index_new(&receive->mask, by_source, 0);
    return *place;
}

static void enter(struct posted_queue *queue, struct index *index, struct posted *receive)
{
    receive->age_rank = queue->next_age_rank++;
    index_add(index, &receive->node, &receive->key);
    queue->indexed++;
}

OUTLINE FLATTEN void posted_add_indexed(struct posted_queue *queue, struct posted *receive)
{
    struct index *index = list_empty(&queue->line) ? index_for(queue, receive) : nullptr;
    if (index)
        enter(queue, index, receive);
    else
        list_append(&queue->line, &receive->node.equals);
}

/* Stops early if memory runs out, which leaves the rest to be searched in line. */
static OUTLINE FLATTEN void index_the_line(struct posted_queue *queue)
{
    list_each (link, &queue->line) {
        struct index *index = index_for(queue, posted_of(link));
        if (!index)
            return;
        list_remove(link);
        enter(queue, index, posted_of(link));
    }
}

OUTLINE FLATTEN void posted_prefetch(const struct posted_queue *queue, skua_epaddr *source,
                                     skua_tag tag)
{
    /* The rest of the request, and the part of the caller's own that comes before it. */
    enum { LINES_BEFORE = 3, LINES_AFTER = 1 };
    for (struct index *index = queue->indexes; index; index = index->next) {
        const char *node =
            index->keys ? (const char *)index_foresee(index, &(struct match_key){ source, tag })
                        : nullptr;
        for (int line = -LINES_BEFORE; node && line <= LINES_AFTER; line++)
            __builtin_prefetch(node + line * CACHE_LINE);
    }
}

static void note_order(struct posted_queue *queue, const struct posted *taken)
{
    queue->leaps += taken->age_rank - queue->last_taken_rank + LONG_SEARCH > 2 * LONG_SEARCH;
    queue->last_taken_rank = taken->age_rank;
    if (!queue->indexed) {
        queue->skip_line = queue->leaps > LONG_SEARCH;
        queue->leaps = 0;
    }
}

static struct posted *take_indexed(struct posted_queue *queue, const struct match_key *message)
{
    struct posted *oldest = nullptr;
    struct index *oldest_index = nullptr;
    struct index_node **oldest_place = nullptr;
    unsigned seen = 0;
    for (struct index **at = &queue->indexes, *index; (index = *at);) {
        if (++seen > KEPT_INDEXES && !index->keys) {
            index_delete(at);
            continue;
        }
        at = &index->next;
        struct index_node **place = index->keys ? index_find(index, message) : nullptr;
        struct posted *receive = place ? container_of(*place, struct posted, node) : nullptr;
        if (receive && (!oldest || receive->age_rank < oldest->age_rank)) {
            oldest = receive;
            oldest_index = index;
            oldest_place = place;
        }
    }
    if (oldest) {
        index_take(oldest_index, oldest_place);
        queue->indexed--;
        note_order(queue, oldest);
    }
    return oldest;
}

static struct posted *take_in_line(struct posted_queue *queue, const struct match_key *message,
                                   size_t *compared)
{
    list_each (link, &queue->line) {
        ++*compared;
        if (posted_accepts(posted_of(link), message->source, message->tag)) {
            list_remove(link);
            return posted_of(link);
        }
    }
    return nullptr;
}

struct posted *posted_take(struct posted_queue *queue, skua_epaddr *source, skua_tag tag)
{
    const struct match_key message = { source, tag };
    struct posted *receive = queue->indexed ? take_indexed(queue, &message) : nullptr;
    if (receive)
        return receive;
    size_t compared = 0;
    receive = take_in_line(queue, &message, &compared);
    if (compared > LONG_SEARCH)
        index_the_line(queue);
    return receive;
}

void posted_remove(struct posted_queue *queue, struct posted *receive)
{
    if (!receive->node.key) {
        list_remove(&receive->node.equals);
        return;
    }
    index_remove(*index_place(&queue->indexes, &receive->mask, receive->key.source),
                 &receive->node);
    queue->indexed--;
}

void posted_extract(struct posted_queue *queue, const skua_epaddr *source, struct list *out)
{
    for (struct index *index = queue->indexes; index; index = index->next) {
        for (size_t i = 0; index->keys && i <= index->last_bucket; i++) {
            for (struct index_node **place = &index->buckets[i], *node; (node = *place);) {
                if (source && node->key->source != source) {
                    place = &node->chain;
                    continue;
                }
                index_take(index, place);
                queue->indexed--;
                list_append(out, &node->equals);
            }
        }
    }
    list_each (link, &queue->line) {
        if (!source || posted_of(link)->key.source == source) {
            list_remove(link);
            list_append(out, link);
        }
    }
}

COLD void posted_each(struct posted_queue *queue,
                      void (*visit)(struct posted *receive, void *context), void *context)
{
    for (struct index *index = queue->indexes; index; index = index->next) {
        for (size_t i = 0; index->keys && i <= index->last_bucket; i++) {
            for (struct index_node *node = index->buckets[i]; node; node = node->chain) {
                visit(posted_of(&node->equals), context);
                list_each (link, &node->equals)
                    visit(posted_of(link), context);
            }
        }
    }
    list_each (link, &queue->line)
        visit(posted_of(link), context);
}
