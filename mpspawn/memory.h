/* mpspawn ends when memory runs out, and the job with it. */
#ifndef MPSPAWN_MEMORY_H
#define MPSPAWN_MEMORY_H

#include "base/compiler.h"

/* Returns what was allocated, unless it is nullptr. */
void *must(void *allocated);

/* The caller frees the text. */
char *format_text(const char *format, ...) PRINTF(1, 2);

/* Bytes that wait their turn. It starts as all zero. */
struct queue {
    char *head;
    size_t length;
    char *memory;
    size_t capacity;
};

void queue_add(struct queue *queue, const void *data, size_t length);
/* The bytes stay readable until the next queue_add. */
void queue_drop(struct queue *queue, size_t length);
void queue_free(struct queue *queue);

#endif
