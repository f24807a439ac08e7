#include "psm/mq/unexpected.h"

#include <stdlib.h>

enum {
    LONG_SEARCH = 16,
    /* Each index costs memory for every message. MPI needs four; further masks search in line. */
    MAX_INDEXES = 8,
};

/* A message's node in one index. */
struct alias {
    struct index_node node;
    struct alias *next;
};

void unexpected_init(struct unexpected_queue *queue)
{
    *queue = (struct unexpected_queue){ .aliases.size = sizeof(struct alias) };
    list_init(&queue->line);
    for (size_t i = 0; i < MESSAGE_CLASSES; i++)
        queue->messages[i].size = (i + 1) * MESSAGE_CLASS_STEP;
}

static COLD void drop_indexes(struct unexpected_queue *queue)
{
    list_each (link, &queue->line)
        message_of(link)->aliases = nullptr;
    while (queue->indexes)
        index_delete(&queue->indexes);
    pool_fini(&queue->aliases);
}

void unexpected_fini(struct unexpected_queue *queue)
{
    drop_indexes(queue);
    for (size_t i = 0; i < MESSAGE_CLASSES; i++)
        pool_fini(&queue->messages[i]);
}

/* Enters the message in every index that it is not in yet. Without memory, the indexes go. */
static OUTLINE bool index_message(struct unexpected_queue *queue, skua_message *message)
{
    struct alias **at = &message->aliases;
    for (struct index *index = queue->indexes; index; index = index->next, at = &(*at)->next) {
        if (*at)
            continue;
        *at = pool_get_scattered(&queue->aliases);
        if (!*at) {
            drop_indexes(queue);
            return false;
        }
        (*at)->next = nullptr;
        index_add(index, &(*at)->node, &message->key);
    }
    return true;
}

skua_message *unexpected_add(struct unexpected_queue *queue, skua_epaddr *source, skua_tag tag,
                             uint64_t label, size_t size)
{
    size += sizeof(skua_message) + (label ? sizeof label : 0);
    size_t size_class = min_size((size - 1) / MESSAGE_CLASS_STEP, MESSAGE_CLASSES);
    skua_message *message = size_class < MESSAGE_CLASSES
                                ? pool_get_scattered(&queue->messages[size_class])
                                : malloc(size);
    if (!message)
        return nullptr;
    *message = (skua_message){ .key = { source, tag },
                               .size_class = (uint8_t)size_class,
                               .labelled = label };
    if (label)
        message->tail[0] = label;
    list_append(&queue->line, &message->link);
    queue->length++;
    if (queue->indexes)
        index_message(queue, message);
    return message;
}

void unexpected_free(struct unexpected_queue *queue, skua_message *message)
{
    if (message_is_small(message))
        pool_put(&queue->messages[message->size_class], message);
    else
        free(message);
}

static COLD void add_index(struct unexpected_queue *queue, struct index **place,
                           const skua_match *match)
{
    size_t count = 0;
    for (const struct index *index = queue->indexes; index; index = index->next)
        count++;
    if (count == MAX_INDEXES)
        return;
    *place = index_new(&match->mask, match->source, queue->length);
    list_each (link, &queue->line)
        if (!index_message(queue, message_of(link)))
            return;
}

INLINE bool matches(const skua_message *message, const skua_match *match)
{
    return tags_agree(&message->key.tag, &match->tag, &match->mask) &&
           (match->source == message->key.source || !match->source);
}

static OUTLINE skua_message *search(struct unexpected_queue *queue, const skua_match *match)
{
    struct index **place = index_place(&queue->indexes, &match->mask, match->source);
    if (*place) {
        queue->searches++;
        struct index_node **node =
            index_find(*place, &(struct match_key){ match->source, match->tag });
        return node ? container_of((*node)->key, skua_message, key) : nullptr;
    }

    skua_message *found = nullptr;
    size_t compared = 0;
    list_each (link, &queue->line) {
        compared++;
        if (matches(message_of(link), match)) {
            found = message_of(link);
            break;
        }
    }
    if (compared > LONG_SEARCH)
        add_index(queue, place, match);
    return found;
}

skua_message *unexpected_find(struct unexpected_queue *queue, const skua_match *match)
{
    if (list_empty(&queue->line))
        return nullptr;
    skua_message *first = message_of(queue->line.next);
    return matches(first, match) ? first : search(queue, match);
}

static OUTLINE void unindex_message(struct unexpected_queue *queue, skua_message *message)
{
    struct alias *alias = message->aliases;
    for (struct index *index = queue->indexes; index; index = index->next) {
        struct alias *next = alias->next;
        index_remove(index, &alias->node);
        pool_put(&queue->aliases, alias);
        alias = next;
    }
    if (!list_empty(&queue->line))
        return;
    while (queue->indexes && queue->searches <= LONG_SEARCH)
        index_delete(&queue->indexes);
    queue->searches = 0;
}

void unexpected_remove(struct unexpected_queue *queue, skua_message *message)
{
    list_remove(&message->link);
    queue->length--;
    if (queue->indexes)
        unindex_message(queue, message);
}
