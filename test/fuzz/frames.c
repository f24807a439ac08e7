/* Fuzzes the engine's frames. Two real engines talk, and the script spoils what is in flight. So
 * most of a frame is right, ids and keys included, and it meets the state that it was meant for. */
#include "psm/endpoint.h"
#include "test/fuzz/parties.h"
#include "test/fuzz/wire.h"
#include <string.h>

enum { HEADER_BYTES = 96 };

static void forge(struct list *before)
{
    size_t size = take_below(HEADER_BYTES);
    take_bytes(wire_insert(before, size), size);
}

static void copy_to(struct list *before, const struct wire_frame *frame, size_t size)
{
    memcpy(memset(wire_insert(before, size), 0, size), frame->bytes, min_size(size, frame->size));
}

/* Bounds lie close to the true value, or to the ends of a field's range. */
static void nudge(struct wire_frame *frame)
{
    size_t at = take_below(HEADER_BYTES / 4) * 4;
    size_t width = take_byte() % 2 ? sizeof(uint32_t) : sizeof(uint64_t);
    uint64_t field = 0, change = (uint64_t)(int8_t)take_byte();
    if (at + width > frame->size)
        return;
    if (take_byte() % 2)
        memcpy(&field, frame->bytes + at, width);
    field += change << take_below(64);
    memcpy(frame->bytes + at, &field, width);
}

static void spoil(struct list *inbox, struct wire_frame *frame)
{
    enum { NUDGE, OVERWRITE, RESIZE, REPEAT, DELAY, DROP, WAYS };
    switch (take_below(WAYS)) {
    case NUDGE:
        nudge(frame);
        return;
    case OVERWRITE: {
        size_t at = min_size(take_below(HEADER_BYTES), frame->size);
        take_bytes(frame->bytes + at, min_size(1 + take_below(8), frame->size - at));
        return;
    }
    case REPEAT:
        copy_to(inbox, frame, frame->size);
        return;
    case RESIZE:
        copy_to(&frame->link, frame, take_size());
        break;
    case DELAY:
        copy_to(inbox, frame, frame->size);
        break;
    default:
        break;
    }
    wire_discard(frame);
}

static void tamper(const struct party *party)
{
    const skua_epaddr *peer = party_peer(party);
    if (!peer || !peer->link)
        return;
    tampered = true;
    struct list *inbox = wire_inbox(peer->link), *item = inbox->next;
    for (unsigned skip = take_below(4); skip && item != inbox; skip--)
        item = item->next;
    if (item == inbox)
        forge(inbox);
    else
        spoil(inbox, container_of(item, struct wire_frame, link));
}

void fuzz_prepare(void)
{
}

void fuzz_run(void)
{
    wire_traits = take_byte();
    parties_play("wire", tamper);
}
