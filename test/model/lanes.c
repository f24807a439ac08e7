/* Scenarios for ptl_am: lanes, the doorbell, sleep and gates. The handshake has already been. */
#include "ptl_am/shm.h"
#include "test/model/model.h"
#include <sys/uio.h>

#pragma GCC diagnostic ignored "-Wmissing-prototypes"

enum { SENDERS = 2, FEW_SLOTS = 2, SLOTS_USED = 8, BLOCKS_USED = 3 };

struct side {
    struct shm shm;
    struct event socket;
    bool sleeps;
    bool sweeps;
};

/* One sender's way to the receiver. */
struct way {
    struct link out, in;
    unsigned frames, delivered;
    size_t size;
};

static struct side receiver, senders[SENDERS];
static struct way ways[SENDERS];
static struct hub hubs[1 + SENDERS];
static struct lane lanes[SENDERS], unused_lane;

/* ---- What the transport calls ---- */

bool ptl_deliver(struct ptl_link *link, const void *frame, size_t size)
{
    struct way *way = container_of(link, struct way, in.base);
    check(size == way->size && *(const uint64_t *)frame == ++way->delivered);
    return true;
}

void ptl_foresee(UNUSED struct ptl_link *link, UNUSED const void *frame, UNUSED size_t size)
{
}

void ptl_sent_much(UNUSED struct ptl_link *link)
{
}

int handshake_serve(UNUSED struct shm *shm)
{
    return 0;
}

void handshake_retry(UNUSED struct link *link)
{
    model_fail("every link is open");
}

bool channel_poke(struct link *link)
{
    bool from_receiver = link->shm == &receiver.shm;
    event_set(from_receiver ? &senders[container_of(link, struct way, in) - ways].socket
                            : &receiver.socket,
              true);
    return true;
}

/* ---- Threads ---- */

static void idle(struct side *side)
{
    if (!side->sleeps) {
        await_news();
    } else if (shm_arm(&side->shm.ptl)) {
        event_await(&side->socket);
        event_set(&side->socket, false);
    }
}

static void send_all(void *arg)
{
    struct way *way = arg;
    for (uint64_t number = 1; number <= way->frames; number++) {
        uint64_t *frame;
        while (!(frame = shm_reserve(&way->out.base, &(size_t){ way->size })))
            idle(&senders[way - ways]);
        *frame = number;
        shm_commit(&way->out.base, way->size);
    }
}

static void receive_all(UNUSED void *arg)
{
    for (struct way *way = ways; way < ways + SENDERS; way++)
        while (way->delivered < way->frames)
            if (!shm_poll(&receiver.shm.ptl, receiver.sweeps))
                idle(&receiver);
}

/* ---- Setting up ---- */

static void open_side(struct side *side, struct hub *hub, bool enrolled)
{
    struct shm *shm = &side->shm;
    shm->hub = hub;
    shm->enrolled = enrolled;
    for (size_t i = 0; i < BELL_BITS; i++)
        list_init(&shm->groups[i]);
    list_init(&shm->cooling);
    list_init(&shm->refused);
    list_init(&shm->retries);
    list_init(&shm->pool);
    TRACK(*side);
    track(hub, CACHE_LINE);
}

static void open_link(struct link *link, struct side *side, struct lane *out)
{
    link->shm = &side->shm;
    link->state = LINK_OPEN;
    list_init(&link->out.blocks);
    list_init(&link->out.refused_link);
    sending_start(link, out);
}

/* Its lane starts with two slots, so that a few frames fill it, wrap it and make it grow. */
static struct way *open_way(unsigned index, bool enrolled)
{
    struct way *way = &ways[index];
    struct hub *hub = &hubs[1 + index];
    if (!index)
        open_side(&receiver, hubs, true);
    open_side(&senders[index], hub, enrolled);
    open_link(&way->out, &senders[index], &lanes[index]);
    open_link(&way->in, &receiver, &unused_lane);
    way->out.out.slots = way->out.out.limit = FEW_SLOTS;
    way->out.out.last_slot = &lanes[index].slots[FEW_SLOTS - 1];
    way->out.in.lane = &unused_lane;
    way->out.in.hub = hubs;
    receiving_start(&way->in, &lanes[index], hub, enrolled);
    receiver.shm.unfinished = 0;
    TRACK(*way);
    track(&lanes[index], offsetof(struct lane, slots[SLOTS_USED]));
    for (size_t i = 0; i < BLOCKS_USED; i++)
        track(hub->blocks + i * BLOCK_BYTES, CACHE_LINE);
    return way;
}

static struct way *add_sender(unsigned index, unsigned frames, size_t size, bool enrolled)
{
    struct way *way = open_way(index, enrolled);
    way->frames = frames;
    way->size = size;
    if (!index)
        spawn(receive_all, nullptr, true);
    spawn(send_all, way, enrolled);
    return way;
}

static void make_hot(struct way *way)
{
    way->in.in.heat = HEAT_HOT;
    way->in.in.lane->bell = BELL_SILENT;
    receiver.shm.hot[receiver.shm.hot_count++] = &way->in;
}

/* ---- Scenarios ---- */

static void lane_of(unsigned frames, size_t size)
{
    make_hot(add_sender(0, frames, size, true));
    WEAKENING("header-store", STORE, lanes->slots, memory_order_relaxed);
    WEAKENING("header-load", LOAD, lanes->slots, memory_order_relaxed);
    WEAKENING("consumed-store", STORE, lanes->consumed, memory_order_relaxed);
    WEAKENING("consumed-load", LOAD, lanes->consumed, memory_order_relaxed);
}

static void lane_slots(void)
{
    lane_of(5, sizeof(uint64_t));
}

static void lane_blocks(void)
{
    lane_of(3, BLOCK_BYTES);
}

static void doorbell(void)
{
    add_sender(0, 2, sizeof(uint64_t), true);
    add_sender(1, 1, sizeof(uint64_t), true);
    WEAKENING("ring-release", UPDATE, hubs->rung, memory_order_acquire);
    WEAKENING("ring-acquire", UPDATE, hubs->rung, memory_order_release);
}

/* The lane turns hot at its first frame, and cools whenever a sweep finds it silent. */
static void doorbell_changing(void)
{
    add_sender(0, 3, sizeof(uint64_t), true)->in.in.rings = UINT16_MAX;
    receiver.sweeps = true;
}

static void sleep_on_hot_lane(void)
{
    make_hot(add_sender(0, 2, sizeof(uint64_t), true));
    receiver.sleeps = true;
    weaken_asymmetric_fences();
}

static void sleep_on_cold_lanes(void)
{
    add_sender(0, 1, sizeof(uint64_t), true);
    add_sender(1, 1, sizeof(uint64_t), false);
    receiver.sleeps = true;
    WEAKENING("asleep-store", STORE, hubs->asleep, memory_order_release);
    WEAKENING("asleep-load", LOAD, hubs->asleep, memory_order_acquire);
    WEAKENING("ring", UPDATE, hubs->rung, memory_order_acq_rel);
    WEAKENING("rung-load", LOAD, hubs->rung, memory_order_acquire);
}

static void sleep_for_room(void)
{
    make_hot(add_sender(0, FEW_SLOTS + 2, sizeof(uint64_t), true));
    senders->sleeps = true;
    weaken_asymmetric_fences();
}

static void sleep_for_room_without_membarrier(void)
{
    add_sender(0, FEW_SLOTS + 1, sizeof(uint64_t), false);
    senders->sleeps = true;
    weakening("fence", THREAD_FENCE, nullptr, 0, memory_order_relaxed);
    WEAKENING("starved-store", STORE, lanes->starved, memory_order_release);
}

static void sleep_on_both_sides(void)
{
    make_hot(add_sender(0, FEW_SLOTS + 1, sizeof(uint64_t), true));
    senders->sleeps = receiver.sleeps = true;
}

/* ---- Gates: a write never meets its buffer's owner, whenever that takes the buffer back ---- */

static struct {
    uint64_t buffer;
    struct ptl_key key;
} gated;

ssize_t __wrap_process_vm_readv(UNUSED pid_t pid, const struct iovec *local,
                                UNUSED size_t local_count, UNUSED const struct iovec *remote,
                                UNUSED size_t remote_count, UNUSED size_t flags)
{
    return (ssize_t)(local[0].iov_len + local[1].iov_len);
}

ssize_t __wrap_process_vm_writev(UNUSED pid_t pid, const struct iovec *local,
                                 UNUSED size_t local_count, const struct iovec *remote,
                                 UNUSED size_t remote_count, UNUSED size_t flags)
{
    *(uint64_t *)remote->iov_base = *(uint64_t *)local->iov_base;
    return (ssize_t)local->iov_len;
}

static void ignore(UNUSED struct ptl_op *op, UNUSED bool succeeded)
{
}

static void write_twice(UNUSED void *arg)
{
    for (uint64_t value = 1; value <= 2; value++)
        shm_write(&ways->in.base, &(struct ptl_span){ &value, sizeof value, &gated.key, 0 },
                  &(struct ptl_op){ ignore });
}

static void take_back(UNUSED void *arg)
{
    while (!shm_conceal(&ways->out.base, &gated.key))
        await_news();
    gated.buffer = 0;
}

static void gate(void)
{
    open_way(0, true)->in.pid = 1;
    check(
        shm_expose(&ways->out.base, &gated.buffer, sizeof gated.buffer, PTL_WRITABLE, &gated.key));
    TRACK(gated);
    spawn(write_twice, nullptr, true);
    spawn(take_back, nullptr, true);
    WEAKENING("leave", STORE, lanes->gates, memory_order_relaxed);
}

const struct scenario lane_scenarios[] = {
    { "lane-slots", lane_slots },
    { "lane-blocks", lane_blocks },
    { "doorbell", doorbell },
    { "doorbell-changing", doorbell_changing },
    { "sleep-on-hot-lane", sleep_on_hot_lane },
    { "sleep-on-cold-lanes", sleep_on_cold_lanes },
    { "sleep-for-room", sleep_for_room },
    { "sleep-for-room-without-membarrier", sleep_for_room_without_membarrier },
    { "long-sleep-on-both-sides", sleep_on_both_sides },
    { "gate", gate },
    {},
};
