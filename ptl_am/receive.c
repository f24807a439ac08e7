/* Finding and reading frames. Lanes in use are polled, and the rest ring the hub's bell, so an idle
 * poll costs the same however many peers there are. */
#include "base/membarrier.h"
#include "ptl_am/shm.h"

enum {
    BATCH_FRAMES = 64,
    SHORT_FRAME = 2 * CACHE_LINE,
    SPIN_POLLS = 2,
    BATCH_BYTES = 128 * KIB,
    /* A lane that rings this often, with no sleep between, is polled instead. */
    RINGS_TO_HEAT = 4,
};

/* A lane that has been silent for this long goes back to ringing. */
constexpr nsec_t SWEEP_INTERVAL = 4 * MSEC;

/* ---- One lane ---- */

/* The header of the next frame, or 0. */
INLINE uint64_t peek(const struct slot *slot, uint32_t received)
{
    /* Acquire, paired with the release in shm_commit. */
    uint64_t header = atomic_load_explicit(&slot->header, memory_order_acquire);
    return header >> 32 == turn_of(received) ? header : 0;
}

INLINE bool has_frame(const struct link *link)
{
    return peek(link->in.slot, link->in.received);
}

INLINE void publish_consumed(struct link *link, uint32_t received)
{
    struct lane *lane = link->in.lane;
    /* Release, paired with the acquire in look_at_consumed: we have finished reading. */
    atomic_store_explicit(&lane->consumed, received, memory_order_release);
    /* Paired with the fence in shm_arm: it sees the room, or we see it starved. */
    if (likely(link->in.enrolled))
        fence_light();
    else
        atomic_thread_fence(memory_order_seq_cst);
    if (unlikely(atomic_load_explicit(&lane->starved, memory_order_relaxed)) &&
        atomic_exchange(&lane->starved, false))
        channel_poke(link);
}

/* nullptr if the slot points outside the shared memory. */
INLINE const void *frame_outside(const struct receiving *in, const struct slot *slot, size_t size)
{
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it takes slot->bytes for nullptr. */
    size_t offset = *(const volatile uint32_t *)&slot->offset & ~(size_t)(CACHE_LINE - 1);
    if (likely(offset + size <= sizeof in->hub->blocks))
        return in->hub->blocks + offset;
    offset -= sizeof in->hub->blocks;
    return offset <= SPARE_BYTES && size <= SPARE_BYTES - offset ? in->lane->spare + offset
                                                                 : nullptr;
}

INLINE void foresee(struct link *link, const struct slot *slot, uint32_t received)
{
    enum { AHEAD = 5 };
    /* NOLINTBEGIN(clang-analyzer-core.NullPointerArithm): it takes slot->bytes for nullptr. */
    uint64_t header =
        slot < link->in.lane->slots + MOST_SLOTS - AHEAD ? peek(slot + AHEAD, received + AHEAD) : 0;
    /* NOLINTEND(clang-analyzer-core.NullPointerArithm) */
    if (header && !(header & SLOT_OUTSIDE))
        ptl_foresee(&link->base, slot[AHEAD].bytes, min_size(header & SLOT_SIZE_MASK, SLOT_BYTES));
}

/* Delivers a batch that starts with this header, and returns how many frames it had. */
static OUTLINE FLATTEN int read_lane(struct link *link, uint64_t header, uint32_t most)
{
    struct receiving *in = &link->in;
    const struct slot *slot = in->slot;
    uint32_t first = in->received, received = first;
    size_t bytes = 0;
    in->likely_next = nullptr;
    do {
        size_t size = header & SLOT_SIZE_MASK;
        const void *frame = slot->bytes;
        if (header & SLOT_OUTSIDE) {
            frame = frame_outside(in, slot, size);
            in->likely_next = frame && size <= SHORT_FRAME
                                  ? (const char *)frame + round_up(size, CACHE_LINE)
                                  : nullptr;
        } else if (unlikely(size > SLOT_BYTES)) {
            frame = nullptr;
        }
        if (unlikely(link->base.wants_foresight))
            foresee(link, slot, received);
        /* The engine takes an empty frame for the garbage that it is. */
        bool wants_more = ptl_deliver(&link->base, frame, frame ? size : 0);
        received++;
        slot++;
        if (unlikely((header & SLOT_LAST) || slot == in->lane->slots + MOST_SLOTS))
            slot = in->lane->slots;
        /* The sender may be waiting for so much space. */
        if (unlikely(size >= LARGE_FRAME)) {
            publish_consumed(link, received);
            bytes += size;
            wants_more &= bytes < BATCH_BYTES;
        }
        header = wants_more && received - first < most ? peek(slot, received) : 0;
    } while (header);
    in->slot = slot;
    in->received = received;
    publish_consumed(link, received);
    return (int)(received - first);
}

/* The same, in fewer instructions, for as long as frames are in their slots and have no flags. */
static OUTLINE FLATTEN int read_plain_run(struct link *link, uint64_t header, uint32_t most)
{
    struct receiving *in = &link->in;
    const struct slot *slot = in->slot, *last = in->lane->slots + MOST_SLOTS - 1;
    const struct slot *stop = slot + min_size(most, (size_t)(last - slot));
    uint64_t empty = (uint64_t)turn_of(in->received) << 32; /* The header due, but for its size. */
    bool wants_more = true;
    while (header - empty <= SLOT_BYTES && slot != stop) {
        wants_more = ptl_deliver(&link->base, slot->bytes, header - empty);
        empty += (uint64_t)(turn_of(1) - turn_of(0)) << 32;
        if (++slot == stop || !wants_more)
            break;
        header = atomic_load_explicit(&slot->header, memory_order_acquire); /* As in peek. */
    }
    uint32_t frames = (uint32_t)(slot - in->slot);
    in->slot = slot;
    in->received += frames;
    in->likely_next = nullptr;
    header = wants_more && frames < most ? peek(slot, in->received) : 0;
    if (header)
        return (int)frames + read_lane(link, header, most - frames);
    publish_consumed(link, in->received);
    return (int)frames;
}

INLINE int poll_lane(struct link *link, uint32_t most)
{
    uint64_t header = peek(link->in.slot, link->in.received);
    if (!header) {
        /* Watching these too lets them cross with their slot, instead of after it. */
        for (size_t at = 0; link->in.likely_next && at < SHORT_FRAME; at += CACHE_LINE)
            __builtin_prefetch(link->in.likely_next + at);
        return 0;
    }
    /* An answer is likely, and its lines can cross while this frame is dealt with. */
    prefetch_to_write(link->out.slot);
    for (size_t at = 0; link->out.flags && link->out.fill && at < SHORT_FRAME; at += CACHE_LINE)
        prefetch_to_write(link->out.fill + at);
    bool plain = (uint32_t)header <= SLOT_BYTES && !link->base.wants_foresight;
    return plain ? read_plain_run(link, header, most) : read_lane(link, header, most);
}

void receiving_drain(struct link *link)
{
    /* An honest sender has stopped, and a lane holds no more than this. */
    for (int frames = 0, batch = 1; batch && frames < MOST_SLOTS; frames += batch)
        batch = poll_lane(link, BATCH_FRAMES);
}

/* ---- Which lanes are polled ---- */

static void set_bell(const struct link *link, uint32_t bell)
{
    atomic_store_explicit(&link->in.lane->bell, bell, memory_order_relaxed);
}

static void heat(struct link *link)
{
    struct shm *shm = link->shm;
    list_detach(&link->in.cooling_link);
    link->in.heat = HEAT_HOT;
    link->in.received_at_sweep = link->in.received - 1;
    shm->hot[shm->hot_count++] = link;
    set_bell(link, BELL_SILENT);
}

static void cool(struct shm *shm, unsigned hot_index)
{
    struct link *link = shm->hot[hot_index];
    shm->hot[hot_index] = shm->hot[--shm->hot_count];
    link->in.heat = HEAT_COOLING;
    link->in.rings = 0;
    list_append(&shm->cooling, &link->in.cooling_link);
    set_bell(link, 1 + link->in.group);
}

void receiving_notice(struct link *link)
{
    if (link->in.lane)
        link->shm->unfinished |= UINT64_C(1) << link->in.group;
}

void receiving_start(struct link *link, struct lane *lane, struct hub *hub, bool enrolled)
{
    struct shm *shm = link->shm;
    link->in = (struct receiving){
        .slot = lane->slots,
        .lane = lane,
        .hub = hub,
        .enrolled = enrolled,
        .group = shm->next_group++ % BELL_BITS,
    };
    list_init(&link->in.cooling_link);
    list_append(&shm->groups[link->in.group], &link->in.group_link);
    set_bell(link, 1 + link->in.group);
    receiving_notice(link);
}

void receiving_stop(struct link *link)
{
    struct shm *shm = link->shm;
    for (unsigned i = 0; link->in.heat == HEAT_HOT; i++)
        if (shm->hot[i] == link)
            cool(shm, i);
    list_remove(&link->in.cooling_link);
    list_remove(&link->in.group_link);
}

static int poll_rung_lane(struct link *link)
{
    int frames = link->in.heat == HEAT_HOT ? 0 : poll_lane(link, BATCH_FRAMES);
    if (!frames)
        return 0;
    if (++link->in.rings >= RINGS_TO_HEAT && link->in.enrolled && link->shm->hot_count < MOST_HOT)
        heat(link);
    else if (has_frame(link))
        receiving_notice(link);
    return frames;
}

static OUTLINE int answer_bell(struct shm *shm)
{
    uint64_t groups = shm->unfinished;
    shm->unfinished = 0;
    /* Paired with the fetch-or in ring: we see every frame whose bit we take. */
    if (atomic_load_explicit(&shm->hub->rung, memory_order_relaxed))
        groups |= atomic_exchange(&shm->hub->rung, 0);
    int frames = 0;
    for (; groups; groups &= groups - 1)
        list_each (item, &shm->groups[__builtin_ctzll(groups)])
            frames += poll_rung_lane(container_of(item, struct link, in.group_link));
    return frames;
}

/* A sender can miss the bell that cool sets. Rather than interrupt every core with a heavy fence,
 * we look at cooling lanes once a sweep, until a sleep needs that fence anyway. */
static void sweep(struct shm *shm)
{
    nsec_t now = clock_coarse();
    if (now < shm->next_sweep)
        return;
    shm->next_sweep = now + SWEEP_INTERVAL;
    list_each (item, &shm->cooling) {
        struct link *link = container_of(item, struct link, in.cooling_link);
        if (has_frame(link))
            receiving_notice(link);
    }
    for (unsigned i = shm->hot_count; i-- > 0;) {
        struct link *link = shm->hot[i];
        if (link->in.received == link->in.received_at_sweep && !has_frame(link))
            cool(shm, i);
        link->in.received_at_sweep = link->in.received;
    }
}

/* Two passes, so that the cache misses of all the lanes overlap. */
static OUTLINE int poll_many_lanes(struct shm *shm, uint32_t most)
{
    enum { FETCHED_BYTES = 4 * CACHE_LINE };
    struct link *ready[MOST_HOT];
    unsigned count = 0;
    for (unsigned i = 0; i < shm->hot_count; i++) {
        const struct receiving *in = &shm->hot[i]->in;
        uint64_t header = peek(in->slot, in->received);
        if (!header)
            continue;
        ready[count++] = shm->hot[i];
        size_t size = min_size(header & SLOT_SIZE_MASK, FETCHED_BYTES);
        const char *frame = header & SLOT_OUTSIDE ? frame_outside(in, in->slot, size) : nullptr;
        for (size_t at = 0; frame && at < size; at += CACHE_LINE)
            __builtin_prefetch(frame + at);
    }
    int frames = 0;
    for (unsigned i = 0; i < count; i++)
        frames += poll_lane(ready[i], most);
    return frames;
}

static COLD int look_around(struct shm *shm)
{
    sweep(shm);
    return handshake_serve(shm);
}

int shm_poll(struct ptl *ptl, bool thorough)
{
    struct shm *shm = shm_of(ptl);
    int events = unlikely(thorough) ? look_around(shm) : 0;
    /* A frame that ends a spin has only just come, and a look behind it would be a cache miss. */
    uint32_t most = shm->idle_polls >= SPIN_POLLS ? 1 : BATCH_FRAMES;
    if (likely(shm->hot_count == 1))
        events += poll_lane(shm->hot[0], most);
    else if (shm->hot_count)
        events += poll_many_lanes(shm, most);
    if (unlikely(shm->unfinished | atomic_load_explicit(&shm->hub->rung, memory_order_relaxed)))
        events += answer_bell(shm);
    shm->idle_polls = events || thorough ? 0 : shm->idle_polls + 1;
    return events;
}

/* ---- Before sleep ---- */

/* After the fence. Returns whether a link that refused a frame has room now. */
static bool room_has_come(struct shm *shm)
{
    bool room = false;
    list_each (item, &shm->refused) {
        const struct sending *out = container_of(item, struct sending, refused_link);
        if (out->lane->consumed != out->consumed_at_refusal) {
            list_detach(item);
            room = true;
        }
    }
    return room;
}

nsec_t shm_arm(struct ptl *ptl)
{
    struct shm *shm = shm_of(ptl);
    while (shm->hot_count)
        cool(shm, 0);
    list_each (item, &shm->refused)
        container_of(item, struct sending, refused_link)->lane->starved = true;
    shm->hub->asleep = 2 * shm->sleeps++ + 1;

    bool needs_fence = !list_empty(&shm->cooling) || !list_empty(&shm->refused);
    /* If a filter has come between since we opened, only looking again is safe. */
    bool fenced = !needs_fence || !shm->enrolled || fence_heavy();
    list_each (item, &shm->cooling) {
        struct link *link = container_of(item, struct link, in.cooling_link);
        if (has_frame(link))
            receiving_notice(link);
        if (fenced) {
            list_detach(item);
            link->in.heat = HEAT_COLD;
        }
    }
    if (room_has_come(shm) || shm->unfinished || shm->hub->rung)
        return 0;
    nsec_t due = fenced ? NEVER : clock_now() + SWEEP_INTERVAL;
    if (!list_empty(&shm->retries))
        due = earlier(due, container_of(shm->retries.next, struct link, retry_link)->next_try);
    return due;
}
