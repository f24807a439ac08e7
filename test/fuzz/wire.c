#include "test/fuzz/wire.h"

#include "psm/self.h"
#include "test/fuzz/fuzz.h"
#include <stdlib.h>
#include <string.h>

enum { EAGER_LIMIT = KIB, FRAME = 2 * PTL_MIN_FRAME, FRAMES_IN_FLIGHT = 8, WINDOWS = 8 };

struct window {
    char *base;
    size_t size;
    bool readable, writable;
    uint64_t serial; /* 0 while it is shut. */
    const struct ptl_region *region;
};

enum errand_kind { LOAN, READ, WRITE };

struct errand {
    struct list link;
    enum errand_kind kind;
    struct ptl_span span;
    struct ptl_key key;
    struct ptl_op *op;
};

struct link {
    struct ptl_link base;
    struct ptl_ops ops;
    struct link *far; /* nullptr once that end has gone. */
    bool accepted;
    struct list inbox, errands;
    struct window windows[WINDOWS];
    uint64_t serials;
    alignas(8) char reserved[FRAME]; /* Last, where the sanitizer sees an overrun. */
};

struct station {
    struct ptl ptl;
    uint64_t epid;
    struct link *link;
};

static const struct ptl_ops wire_ops;
const struct ptl_ops *const ptl_transports[] = { &ptl_self_ops, &wire_ops, nullptr };
unsigned wire_traits;
static struct station stations[2];

static struct link *link_of(struct ptl_link *base)
{
    return container_of(base, struct link, base);
}

/* ---- Frames ---- */

struct list *wire_inbox(struct ptl_link *link)
{
    return &link_of(link)->inbox;
}

uint8_t *wire_insert(struct list *before, size_t size)
{
    struct wire_frame *frame = allocate(sizeof *frame + size);
    frame->size = size;
    list_append(before, &frame->link);
    return frame->bytes;
}

void wire_discard(struct wire_frame *frame)
{
    list_remove(&frame->link);
    free(frame);
}

static bool has_room(struct link *link)
{
    size_t frames = 0;
    if (link->far)
        list_each (item, &link->far->inbox)
            frames++;
    return link->far && frames < FRAMES_IN_FLIGHT;
}

static void *reserve(struct ptl_link *base, size_t *size)
{
    *size = min_size(*size, FRAME);
    return has_room(link_of(base)) ? link_of(base)->reserved : nullptr;
}

static void commit(struct ptl_link *base, size_t size)
{
    struct link *link = link_of(base);
    require(size && size <= FRAME);
    memcpy(wire_insert(&link->far->inbox, size), link->reserved, size);
}

/* ---- Borrowed and exposed memory ---- */

static bool move(struct link *link, const struct errand *errand)
{
    const struct ptl_span *span = &errand->span;
    touch(span->local, span->size);
    if (errand->kind == LOAN || !link->far || wire_traits & WIRE_FAILS)
        return errand->kind == LOAN;
    uint64_t serial = errand->key.words[0];
    const struct window *window = &link->far->windows[serial % WINDOWS];
    if (!serial || window->serial != serial || span->offset > window->size ||
        span->size > window->size - span->offset ||
        !(errand->kind == READ ? window->readable : window->writable))
        return false;
    if (errand->kind == READ)
        memcpy(span->local, window->base + span->offset, span->size);
    else
        memcpy(window->base + span->offset, span->local, span->size);
    return true;
}

static void run_errand(struct link *link, struct errand *errand)
{
    list_remove(&errand->link);
    errand->op->done(errand->op, move(link, errand));
    free(errand);
}

static void start(struct ptl_link *base, enum errand_kind kind, const struct ptl_span *span,
                  struct ptl_op *op)
{
    struct errand *errand = allocate(sizeof *errand);
    *errand = (struct errand){ .kind = kind, .span = *span, .op = op };
    if (span->key)
        errand->key = *span->key;
    list_append(&link_of(base)->errands, &errand->link);
    if (wire_traits & WIRE_PROMPT)
        run_errand(link_of(base), errand);
}

static size_t lend(struct ptl_link *base, const void *head, size_t head_size, const void *data,
                   size_t size, struct ptl_op *op)
{
    if (!has_room(link_of(base)))
        return 0;
    size = min_size(size, 8 * FRAME);
    uint8_t *frame = wire_insert(&link_of(base)->far->inbox, head_size + size);
    memcpy(mempcpy(frame, head, head_size), data, size);
    start(base, LOAN, &(struct ptl_span){ .local = (void *)data, .size = size }, op);
    return size;
}

static void read_far(struct ptl_link *base, const struct ptl_span *span, struct ptl_op *op)
{
    start(base, READ, span, op);
}

static void write_far(struct ptl_link *base, const struct ptl_span *span, struct ptl_op *op)
{
    start(base, WRITE, span, op);
}

static bool open_window(struct link *link, struct window window, struct ptl_key *key)
{
    window.serial = ++link->serials;
    *key = (struct ptl_key){ { window.serial } };
    struct window *place = &link->windows[window.serial % WINDOWS];
    if (place->serial)
        return false;
    touch(window.base, window.size);
    *place = window;
    return true;
}

static bool expose(struct ptl_link *base, void *buffer, size_t size, enum ptl_access access,
                   struct ptl_key *key)
{
    bool writable = access == PTL_WRITABLE;
    return open_window(link_of(base),
                       (struct window){ buffer, size, !writable, writable, 0, nullptr }, key);
}

static bool conceal(struct ptl_link *base, const struct ptl_key *key)
{
    struct window *window = &link_of(base)->windows[key->words[0] % WINDOWS];
    require(window->serial == key->words[0]);
    window->serial = 0;
    return true;
}

static bool grant(struct ptl_link *base, const struct ptl_region *region, struct ptl_key *key)
{
    const struct window window = {
        region->base, region->size, region->readable, region->writable, 0, region
    };
    return open_window(link_of(base), window, key);
}

static void remove_region(struct ptl *ptl, const struct ptl_region *region)
{
    struct link *link = container_of(ptl, struct station, ptl)->link;
    for (size_t i = 0; link && i < WINDOWS; i++)
        if (link->windows[i].region == region)
            link->windows[i] = (struct window){};
}

/* ---- Links ---- */

static void attach(struct station *station)
{
    struct link *link = station->link = allocate(sizeof *link);
    *link = (struct link){
        .base = { &link->ops, &station->ptl, .eager_limit = EAGER_LIMIT, .stream_frame = FRAME },
        .ops = wire_ops,
    };
    link->ops.lend = wire_traits & WIRE_LENDS ? lend : nullptr;
    link->ops.read = wire_traits & WIRE_READS ? read_far : nullptr;
    link->ops.write = link->ops.read && wire_traits & WIRE_WRITES ? write_far : nullptr;
    link->ops.grant = link->ops.write ? grant : nullptr;
    link->ops.offloads = link->ops.write && wire_traits & WIRE_OFFLOADS;
    list_init(&link->inbox);
    list_init(&link->errands);
}

static skua_err dial(struct ptl *ptl, UNUSED const struct ptl_addr *addr, struct ptl_link **base)
{
    struct station *near = container_of(ptl, struct station, ptl);
    struct station *far = &stations[near == stations];
    if (!near->link) {
        if (far->link)
            return fail(SKUA_ERR_UNREACHABLE, "it has yet to see the last link end");
        attach(near);
        attach(far);
        near->link->far = far->link;
        far->link->far = near->link;
    }
    near->link->accepted = true;
    *base = &near->link->base;
    return SKUA_OK;
}

static void disconnect(struct ptl_link *base)
{
    struct link *link = link_of(base);
    if (link->far)
        link->far->far = nullptr;
    list_each (item, &link->inbox)
        free(container_of(item, struct wire_frame, link));
    list_each (item, &link->errands)
        free(container_of(item, struct errand, link));
    container_of(base->ptl, struct station, ptl)->link = nullptr;
    free(link);
}

static int poll_station(struct ptl *ptl, UNUSED bool thorough)
{
    struct station *station = container_of(ptl, struct station, ptl);
    struct link *link = station->link;
    if (!link)
        return 0;
    if (!link->accepted && !ptl_accepted(&link->base, stations[station == stations].epid)) {
        disconnect(&link->base);
        return 1;
    }
    link->accepted = true;
    int events = 0;
    for (; !list_empty(&link->inbox); events++) {
        struct wire_frame *frame = container_of(link->inbox.next, struct wire_frame, link);
        ptl_foresee(&link->base, frame->bytes, frame->size);
        ptl_deliver(&link->base, frame->bytes, frame->size);
        wire_discard(frame);
    }
    list_each (item, &link->errands) {
        run_errand(link, container_of(item, struct errand, link));
        events++;
    }
    if (link->far)
        return events;
    ptl_lost(&link->base, fail(SKUA_ERR_CLOSED, "it closed the connection"));
    return 1;
}

static nsec_t arm(UNUSED struct ptl *ptl)
{
    return 0;
}

static skua_err open_station(const struct ptl_params *params, struct ptl **ptl)
{
    struct station *station = &stations[stations[0].epid != 0];
    *station = (struct station){ { .ops = &wire_ops, .fd = -1 }, .epid = params->addr->epid };
    *ptl = &station->ptl;
    return SKUA_OK;
}

static void close_station(struct ptl *ptl)
{
    struct station *station = container_of(ptl, struct station, ptl);
    if (station->link)
        disconnect(&station->link->base);
    station->epid = 0;
}

static const struct ptl_ops wire_ops = {
    .name = "wire",
    .open = open_station,
    .close = close_station,
    .connect = dial,
    .disconnect = disconnect,
    .reserve = reserve,
    .commit = commit,
    .poll = poll_station,
    .arm = arm,
    .expose = expose,
    .conceal = conceal,
    .remove_region = remove_region,
};
