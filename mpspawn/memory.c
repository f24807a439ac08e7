#include "mpspawn/memory.h"

#include "mpspawn/plan.h"
#include <err.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void *must(void *allocated)
{
    if (!allocated)
        errx(EXIT_LAUNCHER, "out of memory");
    return allocated;
}

char *format_text(const char *format, ...)
{
    char *text;
    va_list args;
    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    return must(length < 0 ? nullptr : text);
}

/* Leaves as much room again, so that each byte is moved a bounded number of times. */
static void make_room(struct queue *queue, size_t needed)
{
    if (queue->memory)
        memmove(queue->memory, queue->head, queue->length);
    queue->capacity = max_size(queue->capacity, 2 * needed);
    queue->head = queue->memory = must(realloc(queue->memory, queue->capacity));
}

void queue_add(struct queue *queue, const void *data, size_t length)
{
    if (!length)
        return;
    size_t needed = queue->length + length;
    if (!queue->memory || (size_t)(queue->head - queue->memory) + needed > queue->capacity)
        make_room(queue, needed);
    memcpy(queue->head + queue->length, data, length);
    queue->length = needed;
}

void queue_drop(struct queue *queue, size_t length)
{
    if (!length)
        return;
    queue->head += length;
    queue->length -= length;
}

void queue_free(struct queue *queue)
{
    free(queue->memory);
    *queue = (struct queue){};
}
