/* Writing frames into a lane, and into the blocks that all lanes of a sender share. */
#include "base/membarrier.h"
#include "ptl_am/shm.h"
#include <sys/mman.h>

enum {
    /* Enough to keep both cores copying, and few enough to leave some for other peers. */
    BLOCKS_PER_LANE = 8,
    /* Each look at another lane's block may be a cache miss. */
    BLOCKS_TO_SEARCH = 4,
    REFILLS_TO_GROW = 8,
    SLOTS_TO_PREFETCH = 4,
    BYTES_TO_PREFETCH = 2 * KIB,
    MANY_REFILLS = 8 * MIB / BLOCK_BYTES,
};

void sending_start(struct link *link, struct lane *lane)
{
    struct sending *out = &link->out;
    out->lane = lane;
    out->slot = lane->slots;
    out->slots = out->limit = FIRST_SLOTS;
    out->last_slot = &lane->slots[FIRST_SLOTS - 1];
}

static void look_at_consumed(struct sending *out)
{
    /* Acquire, paired with the release in publish_consumed: the peer has finished reading. */
    uint32_t consumed = atomic_load_explicit(&out->lane->consumed, memory_order_acquire);
    if (out->sent - consumed <= out->slots) {
        out->consumed = consumed;
        out->limit = consumed + out->slots;
    }
}

/* Whether the peer has consumed this many frames. */
static bool has_consumed(struct sending *out, uint32_t count)
{
    if (out->sent - count < out->sent - out->consumed)
        look_at_consumed(out);
    return out->sent - count >= out->sent - out->consumed;
}

/* ---- Blocks ---- */

static void release(struct block *block)
{
    struct sending *out = &block->owner->out;
    if (out->fill_busy_until == &block->busy_until)
        out->fill = out->fill_end = nullptr;
    out->block_count--;
    list_remove(&block->owner_link);
    block->owner = nullptr;
}

bool sending_release_blocks(struct link *link, bool all)
{
    list_each (item, &link->out.blocks) {
        struct block *block = container_of(item, struct block, owner_link);
        if (!all && !has_consumed(&link->out, block->busy_until))
            return false;
        release(block);
    }
    return true;
}

static void send_to_back(struct shm *shm, struct block *block)
{
    list_remove(&block->pool_link);
    list_append(&shm->pool, &block->pool_link);
}

/* Blocks take turns. One that has just been read is still in the reader's cache, and writing to it
 * would first have to take each line back. */
static struct block *find_used_block(struct shm *shm)
{
    for (unsigned i = 0; i < BLOCKS_TO_SEARCH && !list_empty(&shm->pool); i++) {
        struct block *block = container_of(shm->pool.next, struct block, pool_link);
        if (block->owner && has_consumed(&block->owner->out, block->busy_until))
            release(block);
        send_to_back(shm, block);
        if (!block->owner)
            return block;
    }
    return nullptr;
}

/* One call costs less than a fault for each page. Should it fail, those come after all. */
static void populate(unsigned char *bytes, size_t size)
{
    size_t before = (uintptr_t)bytes % (size_t)getpagesize();
    madvise(bytes - before, before + size, MADV_POPULATE_WRITE);
}

/* A new block costs page faults, which only a long run of large frames earns back. */
static struct block *find_block(struct link *link, size_t frame_size)
{
    struct shm *shm = link->shm;
    bool has_new = shm->blocks_used < BLOCKS, large = frame_size >= LARGE_FRAME;
    bool grows = has_new && large && link->out.refills % REFILLS_TO_GROW == REFILLS_TO_GROW - 1;
    struct block *block = grows ? nullptr : find_used_block(shm);
    if (block || !has_new)
        return block;
    if (large)
        populate(shm->hub->blocks + (size_t)shm->blocks_used * BLOCK_BYTES, BLOCK_BYTES);
    block = &shm->blocks[shm->blocks_used++];
    list_append(&shm->pool, &block->pool_link);
    return block;
}

static void fill_from(struct sending *out, unsigned char *bytes, size_t size, size_t offset,
                      uint32_t *busy_until)
{
    out->fill = bytes;
    out->fill_end = bytes + size;
    out->fill_offset = (uint32_t)offset;
    out->fill_busy_until = busy_until;
    *busy_until = out->sent;
}

/* A refusal always waits on this link's own peer, never on another. */
static bool refill(struct link *link, size_t frame_size)
{
    struct sending *out = &link->out;
    struct shm *shm = link->shm;
    sending_release_blocks(link, false);
    struct block *block =
        out->block_count < BLOCKS_PER_LANE ? find_block(link, frame_size) : nullptr;
    if (block) {
        size_t offset = (size_t)(block - shm->blocks) * BLOCK_BYTES;
        block->owner = link;
        list_append(&out->blocks, &block->owner_link);
        out->block_count++;
        fill_from(out, shm->hub->blocks + offset, BLOCK_BYTES, offset, &block->busy_until);
        return true;
    }
    if (out->block_count || !has_consumed(out, out->spare_busy_until))
        return false;
    fill_from(out, out->lane->spare, SPARE_BYTES, sizeof shm->hub->blocks, &out->spare_busy_until);
    return true;
}

/* ---- Frames ---- */

static void *refuse(struct link *link)
{
    struct sending *out = &link->out;
    out->consumed_at_refusal = out->consumed;
    if (list_empty(&out->refused_link))
        list_append(&link->shm->refused, &out->refused_link);
    return nullptr;
}

INLINE void *reserve_in_slot(struct sending *out)
{
    out->flags = 0;
    return out->slot->bytes;
}

INLINE void *reserve_outside(struct sending *out)
{
    out->flags = SLOT_OUTSIDE;
    return out->fill;
}

static OUTLINE void *reserve_slowly(struct link *link, size_t *size)
{
    struct sending *out = &link->out;
    if (link->state != LINK_OPEN)
        handshake_retry(link);
    if (link->state != LINK_OPEN)
        return nullptr;
    if (out->sent == out->limit)
        look_at_consumed(out);
    if (out->sent == out->limit) {
        out->outgrown = true;
        return refuse(link);
    }
    if (*size <= SLOT_BYTES)
        return reserve_in_slot(out);
    if (min_size(*size, BLOCK_BYTES) > (size_t)(out->fill_end - out->fill)) {
        if (!refill(link, *size))
            return refuse(link);
        if (++out->refills % MANY_REFILLS == 0)
            ptl_sent_much(&link->base);
    }
    *size = min_size(*size, (size_t)(out->fill_end - out->fill));
    return reserve_outside(out);
}

void *shm_reserve(struct ptl_link *base, size_t *size)
{
    struct sending *out = &link_of(base)->out;
    if (likely(out->sent != out->limit)) {
        if (likely(*size <= SLOT_BYTES))
            return reserve_in_slot(out);
        if (likely(*size <= (size_t)(out->fill_end - out->fill)))
            return reserve_outside(out);
    }
    size_t granted = *size;
    void *frame = reserve_slowly(link_of(base), &granted);
    *size = granted;
    return frame;
}

/* At the last slot: doubles the lane if it has been too small, and returns the flag if not. */
static OUTLINE uint32_t grow_or_wrap(struct sending *out)
{
    if (!out->outgrown || out->slots == MOST_SLOTS) {
        out->slot = out->lane->slots;
        return SLOT_LAST;
    }
    uint32_t added = out->slots + LANE_HEAD_LINES;
    out->outgrown = false;
    out->slots += added;
    out->limit += added;
    out->last_slot += added;
    return 0;
}

static OUTLINE void ring(struct link *link, uint32_t bell)
{
    struct hub *hub = link->in.hub;
    if (!link->in.lane || bell > BELL_BITS) {
        channel_poke(link);
        return;
    }
    /* Both sequentially consistent, paired with shm_arm: it sees our bit, or we see it asleep. */
    atomic_fetch_or(&hub->rung, UINT64_C(1) << (bell - 1));
    uint32_t sleep = atomic_load(&hub->asleep);
    /* Others are spared the poke only once ours has arrived: the peer may have dropped this link.
     */
    if (sleep && channel_poke(link))
        atomic_compare_exchange_strong(&hub->asleep, &sleep, 0);
}

void shm_commit(struct ptl_link *base, size_t size)
{
    struct sending *out = &link_of(base)->out;
    struct slot *slot = out->slot;
    uint32_t flags = out->flags, sent = out->sent;
    if (flags) {
        size_t taken = round_up(size, CACHE_LINE);
        slot->offset = out->fill_offset;
        if (taken <= BYTES_TO_PREFETCH && out->fill_end - out->fill >= 2 * BYTES_TO_PREFETCH)
            for (size_t at = 0; at < taken; at += CACHE_LINE)
                prefetch_to_write(out->fill + BYTES_TO_PREFETCH + at);
        out->fill += taken;
        out->fill_offset += (uint32_t)taken;
        *out->fill_busy_until = sent + 1;
    }
    /* Stores leave in order, so a burst would wait for its lines one by one. */
    prefetch_to_write(slot + SLOTS_TO_PREFETCH);
    out->sent = sent + 1;
    out->slot = slot + 1;
    if (unlikely(slot == out->last_slot))
        flags |= grow_or_wrap(out);

    /* Release, paired with the acquire in peek: whoever sees this turn also sees the frame. */
    atomic_store_explicit(&slot->header, (uint64_t)turn_of(sent) << 32 | flags | size,
                          memory_order_release);
    /* Paired with the heavy fence in shm_arm: it sees the frame, or we see the bell. */
    fence_light();
    uint32_t bell = atomic_load_explicit(&out->lane->bell, memory_order_relaxed);
    if (unlikely(bell != BELL_SILENT))
        ring(link_of(base), bell);
}
