/* The rough transport: frames, copied or lent. */
#include "test/support/rough.h"

#include <string.h>

enum { MAX_FRAME = KIB, INBOX_FRAMES = 96, GUARD = 8 };

static unsigned char *frame_bytes(struct rough_frame *frame)
{
    return (unsigned char *)frame->words;
}

/* A frame of up to size bytes, or nullptr to refuse. */
static struct rough_frame *frame_make(struct rough_end *end, size_t size)
{
    struct rough *rough = end->owner;
    if (!end->other || end->other->inbox_count >= INBOX_FRAMES || rough_balks(rough)) {
        rough->counters[ROUGH_REFUSED]++;
        return nullptr;
    }
    size_t cut = rng_one_in(&rough->rng, 3) ? rng_below(&rough->rng, MAX_FRAME) : 0;
    size = min_size(size, max_size(MAX_FRAME - cut, PTL_MIN_FRAME));
    struct rough_frame *frame = rough_alloc(sizeof *frame + size + GUARD);
    *frame = (struct rough_frame){ .from = end, .size = size };
    return frame;
}

static void frame_free(struct rough_frame *frame)
{
    if (frame->loan)
        frame->loan->frame = nullptr;
    explicit_bzero(frame->words, frame->size);
    free(frame);
}

static void frame_send(struct rough_frame *frame)
{
    struct rough_end *to = frame->from->other;
    if (!to) {
        frame_free(frame);
        return;
    }
    list_append(&to->inbox, &frame->in_inbox);
    to->inbox_count++;
    rough_wake(to->owner);
}

static struct rough_frame *inbox_take(struct rough_end *end, struct list *item)
{
    list_remove(item);
    end->inbox_count--;
    return container_of(item, struct rough_frame, in_inbox);
}

void *rough_reserve(struct ptl_link *link, size_t *size)
{
    struct rough_end *end = rough_enter_link(link);
    rough_require(*size > 0);
    struct rough_frame *frame = end->owner->reserved = frame_make(end, *size);
    rough_leave(end->owner);
    if (!frame)
        return nullptr;
    *size = frame->size;
    return frame->words;
}

void rough_commit(struct ptl_link *link, size_t size)
{
    struct rough *rough = container_of(link->ptl, struct rough, ptl);
    struct rough_frame *frame = rough->reserved;
    rough->reserved = nullptr;
    struct rough_end *end = rough_enter_link(link);
    rough_require(frame && frame->from == end);
    rough_require(size > 0 && size <= frame->size);
    for (size_t i = 0; i < GUARD; i++)
        rough_require(frame_bytes(frame)[frame->size + i] == ROUGH_GARBAGE);
    memset(frame_bytes(frame) + size, ROUGH_GARBAGE, frame->size - size);
    frame->size = size;
    frame_send(frame);
    rough_leave(rough);
}

size_t rough_lend(struct ptl_link *link, const void *head, size_t head_size, const void *data,
                  size_t size, struct ptl_op *op)
{
    struct rough_end *end = rough_enter_link(link);
    rough_require(size > 0 && head_size < PTL_MIN_FRAME);
    struct rough_frame *frame = frame_make(end, head_size + size);
    size_t taken = frame ? frame->size - head_size : 0;
    if (frame) {
        struct ptl_span span = { .local = (void *)data, .size = taken, .offset = head_size };
        memcpy(frame->words, head, head_size);
        frame->loan = rough_add_job(end, JOB_LEND, &span, op);
        frame->loan->frame = frame;
        end->owner->counters[ROUGH_LENT]++;
        frame_send(frame);
    }
    rough_leave(end->owner);
    return taken;
}

void rough_fill_frame(struct rough_job *loan)
{
    memcpy(frame_bytes(loan->frame) + loan->span.offset, loan->span.local, loan->span.size);
    loan->frame->loan = nullptr;
    loan->frame = nullptr;
    loan->succeeded = true;
}

bool rough_flushed(struct ptl_link *link)
{
    struct rough_end *end = rough_enter_link(link);
    bool flushed = true;
    list_each (item, &end->jobs)
        flushed &= !container_of(item, struct rough_job, in_end)->frame;
    rough_leave(end->owner);
    return flushed;
}

void rough_deliver_some(struct rough_end *end)
{
    bool wanted = true;
    for (size_t n = rng_below(&end->owner->rng, 12); n > 0 && wanted && end->inbox_count; n--) {
        if (end->inbox_count == INBOX_FRAMES && end->other) {
            end->other->owner->retry_due = true;
            rough_wake(end->other->owner);
        }
        struct rough_frame *frame = inbox_take(end, end->inbox.next);
        if (frame->loan)
            rough_fill_frame(frame->loan);
        rough_unlock();
        wanted = ptl_deliver(&end->link, frame->words, frame->size);
        rough_lock();
        frame_free(frame);
    }
}

/* The peer loses the first frame whose bytes are still borrowed, and all that follow it. */
void rough_drop_frames(struct rough_end *end)
{
    list_each (item, &end->inbox)
        frame_free(inbox_take(end, item));
    if (!end->other)
        return;
    bool broken = false;
    list_each (item, &end->other->inbox) {
        broken |= container_of(item, struct rough_frame, in_inbox)->loan != nullptr;
        if (broken)
            frame_free(inbox_take(end->other, item));
    }
}
