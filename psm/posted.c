#include "psm/posted.h"

enum {
    LONG_SEARCH = 16,
    /* So many indexes stay when they are empty, to be filled again without growing. */
    KEPT_INDEXES = 4,
};

void posted_init(struct posted_queue *queue)
{
    *queue = (struct posted_queue){ 0 };
    list_init(&queue->line);
}

void posted_fini(struct posted_queue *queue)
{
    while (queue->indexes)
        index_delete(&queue->indexes);
}

/* Stops early if memory runs out, which leaves the rest to be searched in line. */
static OUTLINE FLATTEN void index_the_line(struct posted_queue *queue)
{
    list_each (link, &queue->line) {
        struct posted *receive = posted_of(link);
        bool by_source = receive->key.source;
        struct index **place = index_place(&queue->indexes, &receive->mask, by_source);
        if (!*place)
            *place = index_new(&receive->mask, by_source);
        if (!*place)
            return;
        list_remove(link);
        receive->age_rank = queue->next_age_rank++;
        index_add(*place, &receive->node, &receive->key);
        queue->indexed++;
    }
}

static struct posted *take_indexed(struct posted_queue *queue, const struct match_key *message)
{
    struct posted *oldest = NULL;
    struct index *oldest_index = NULL;
    struct index_node **oldest_place = NULL;
    unsigned seen = 0;
    for (struct index **at = &queue->indexes, *index; (index = *at);) {
        if (++seen > KEPT_INDEXES && !index->keys) {
            index_delete(at);
            continue;
        }
        at = &index->next;
        struct index_node **place = index->keys ? index_find(index, message) : NULL;
        struct posted *receive = place ? container_of(*place, struct posted, node) : NULL;
        if (receive && (!oldest || receive->age_rank < oldest->age_rank)) {
            oldest = receive;
            oldest_index = index;
            oldest_place = place;
        }
    }
    if (oldest) {
        index_take(oldest_index, oldest_place);
        queue->indexed--;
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
    return NULL;
}

OUTLINE FLATTEN struct posted *posted_search(struct posted_queue *queue, skua_epaddr *source,
                                             skua_tag tag)
{
    const struct match_key message = { source, tag };
    struct posted *receive = queue->indexed ? take_indexed(queue, &message) : NULL;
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
