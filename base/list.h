/* An intrusive, circular, doubly linked list. */
#ifndef BASE_LIST_H
#define BASE_LIST_H

#include "base/compiler.h"

struct list {
    struct list *next, *prev;
};

static inline void list_init(struct list *list)
{
    list->next = list->prev = list;
}

/* For an item that is kept with list_init and list_detach: whether it is in no list. */
static inline bool list_empty(const struct list *list)
{
    return list->next == list;
}

static inline void list_append(struct list *list, struct list *item)
{
    struct list *last = list->prev;
    item->next = list;
    item->prev = last;
    last->next = item;
    list->prev = item;
}

static inline void list_remove(struct list *item)
{
    struct list *next = item->next, *prev = item->prev;
    prev->next = next;
    next->prev = prev;
}

/* Removes the item so that removing it again does no harm. */
static inline void list_detach(struct list *item)
{
    list_remove(item);
    list_init(item);
}

/* The body may remove the current item, but no other. */
#define list_each(item, head)                                                                \
    for (struct list * (item) = (head)->next, *item##_next = (item)->next; (item) != (head); \
         (item) = item##_next, item##_next = (item)->next)

#endif
