/* C11's memory, as views. Each atomic keeps all its stores in an order. A thread may read any of
 * them from the last that it knows of, and may put its own anywhere after that. Release and acquire
 * pass knowledge on. As in RC11, a load never reads a store that has yet to be executed.
 *
 * Asymmetric fences promise only what holds with any compiler: of a light and a heavy one, the
 * later knows all that the earlier did. Two light ones, or a heavy one and no light one, order
 * nothing. */
#include "test/model/memory.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

enum { STORES_PER_THREAD = 42, MOST_ATOMICS = 32, STORES_PER_ATOMIC = 31, MOST_PLAIN = 256 };

/* A bit for each store. Only what happens before also moves the clocks. */
struct view {
    unsigned __int128 known;
    uint16_t clocks[MOST_THREADS];
};

struct store {
    struct view released;
    uint64_t value;
    bool is_update; /* Nothing may come between it and the store before. */
};

/* Place 0 is the value in real memory, and place n is stores[n - 1]. */
struct atomic {
    uint8_t count, stores[STORES_PER_ATOMIC];
};

struct observer {
    struct view view;
    struct view at_fence;   /* What its relaxed stores release. */
    struct view unacquired; /* What its next fence acquires. */
    uint64_t history;       /* All that it has been told, which decides its private state. */
    uint32_t polled;        /* The atomics read since await_news, */
    uint8_t first_read[MOST_ATOMICS]; /* and 1 + the first store read of each, or 0. */
    unsigned stores;
};

static struct {
    struct store stores[MOST_THREADS * STORES_PER_THREAD];
    struct atomic atomics[MOST_ATOMICS];
    struct observer observers[MOST_THREADS];
    unsigned __int128 sequential, light, heavy; /* Known to accesses and fences of those kinds. */
} state;

/* When each thread last touched a plain variable. */
static struct {
    uint16_t read[MOST_THREADS], written[MOST_THREADS];
} plain[MOST_PLAIN];

static uint16_t numbers[2][TRACKED_BYTES];
static unsigned counts[2];

void memory_start(void)
{
    TRACK(state);
    TRACK(plain);
    for (unsigned i = 0; i < MOST_THREADS; i++)
        state.observers[i].view.clocks[i] = 1;
}

const void *memory_state(size_t *size)
{
    *size = sizeof state;
    return &state;
}

static unsigned number_of(long offset, bool is_atomic)
{
    check(offset >= 0 && "only tracked memory may change");
    uint16_t *number = &numbers[is_atomic][offset];
    if (!*number)
        *number = (uint16_t)++counts[is_atomic];
    check(*number <= (is_atomic ? MOST_ATOMICS : MOST_PLAIN));
    return *number - 1U;
}

static struct observer *me(void)
{
    return &state.observers[current_thread()];
}

static void remember(uint64_t value)
{
    me()->history = XXH3_64bits_withSeed(&value, sizeof value, me()->history);
}

static void join(struct view *into, const struct view *from)
{
    into->known |= from->known;
    for (unsigned i = 0; i < MOST_THREADS; i++)
        into->clocks[i] = (uint16_t)max_size(into->clocks[i], from->clocks[i]);
}

/* What it does from here on is not part of what it released. */
static void release_into(struct view *view)
{
    join(view, &me()->view);
    me()->view.clocks[current_thread()]++;
}

void plain_access(const void *address, bool writes)
{
    if (current_thread() == MOST_THREADS || is_on_a_stack(address))
        return;
    long offset = tracked_offset(address);
    if (offset < 0 && !writes)
        return;
    unsigned number = number_of(offset, false), self = current_thread();
    const uint16_t *clocks = me()->view.clocks;
    for (unsigned i = 0; i < MOST_THREADS; i++)
        if (plain[number].written[i] > clocks[i] || (writes && plain[number].read[i] > clocks[i]))
            model_fail("a data race");
    (writes ? plain[number].written : plain[number].read)[self] = clocks[self];
}

/* ---- Places in an atomic's order ---- */

static unsigned last_known(const struct atomic *atomic, unsigned __int128 known)
{
    unsigned place = atomic->count;
    while (place && !(known >> atomic->stores[place - 1] & 1))
        place--;
    return place;
}

static unsigned __int128 up_to(const struct atomic *atomic, unsigned place)
{
    unsigned __int128 stores = 0;
    while (place--)
        stores |= (unsigned __int128)1 << atomic->stores[place];
    return stores;
}

struct attempt {
    const struct operation *operation;
    const struct observer *observer;
    struct atomic *atomic;
    memory_order order;
};

static uint64_t value_at(const struct attempt *attempt, unsigned place)
{
    if (place)
        return state.stores[attempt->atomic->stores[place - 1]].value;
    uint64_t value = 0;
    memcpy(&value, attempt->operation->address, attempt->operation->size);
    return value;
}

static bool would_store(const struct operation *operation, uint64_t old)
{
    return operation->access != LOAD && (!operation->expected || *operation->expected == old);
}

/* A bit for each place that the operation may read, or store behind. */
static uint32_t places_for(const struct attempt *attempt)
{
    const struct atomic *atomic = attempt->atomic;
    bool sequential = attempt->order == memory_order_seq_cst;
    unsigned __int128 known = attempt->observer->view.known | (sequential ? state.sequential : 0);
    uint32_t places = 0;
    for (unsigned place = last_known(atomic, known); place <= atomic->count; place++) {
        bool taken = place < atomic->count && state.stores[atomic->stores[place]].is_update;
        if (!taken || !would_store(attempt->operation, value_at(attempt, place)))
            places |= UINT32_C(1) << place;
    }
    return places;
}

static unsigned count_places(const void *attempt)
{
    return (unsigned)__builtin_popcount(places_for(attempt));
}

static unsigned nth_bit(uint32_t bits, unsigned n)
{
    while (n--)
        bits &= bits - 1;
    return (unsigned)__builtin_ctz(bits);
}

/* ---- Atomic operations ---- */

static void read_at(const struct atomic *atomic, unsigned place, memory_order order)
{
    bool acquires = order != memory_order_relaxed && order != memory_order_release;
    me()->view.known |= up_to(atomic, place);
    size_t number = (size_t)(atomic - state.atomics);
    if (place && !(me()->polled >> number & 1))
        me()->first_read[number] = atomic->stores[place - 1] + 1;
    me()->polled |= UINT32_C(1) << number;
    if (place)
        join(acquires ? &me()->view : &me()->unacquired,
             &state.stores[atomic->stores[place - 1]].released);
}

static void store_behind(const struct attempt *attempt, unsigned place, uint64_t value)
{
    struct atomic *atomic = attempt->atomic;
    check(me()->stores < STORES_PER_THREAD && atomic->count < STORES_PER_ATOMIC);
    unsigned id = current_thread() * STORES_PER_THREAD + me()->stores++;
    memmove(&atomic->stores[place + 1], &atomic->stores[place], atomic->count++ - place);
    atomic->stores[place] = (uint8_t)id;
    me()->view.known |= up_to(atomic, place + 1);

    struct store *store = &state.stores[id];
    store->value = value;
    store->is_update = attempt->operation->access == UPDATE;
    join(&store->released, &me()->at_fence);
    if (store->is_update && place)
        join(&store->released, &state.stores[atomic->stores[place - 1]].released);
    if (attempt->order >= memory_order_release)
        release_into(&store->released);
    if (attempt->order == memory_order_seq_cst)
        state.sequential |= up_to(atomic, place + 1);
}

static uint64_t new_value(const struct operation *operation, uint64_t old)
{
    uint64_t value = operation->change == ADD  ? old + operation->operand
                     : operation->change == OR ? old | operation->operand
                                               : operation->operand;
    return value & UINT64_MAX >> (64 - 8 * operation->size);
}

uint64_t atomic_access(const struct operation *operation)
{
    struct attempt attempt = { .operation = operation };
    long offset = tracked_offset(operation->address);
    if (current_thread() == MOST_THREADS || (offset < 0 && operation->access == LOAD)) {
        uint64_t old = value_at(&attempt, 0), value = new_value(operation, old);
        if (would_store(operation, old))
            memcpy(operation->address, &value, operation->size);
        return old;
    }
    attempt.observer = me();
    attempt.atomic = &state.atomics[number_of(offset, true)];
    attempt.order = order_in_force(operation->access, operation->address, operation->order);
    unsigned way = take_turn(count_places, &attempt);
    unsigned place = nth_bit(places_for(&attempt), way);

    uint64_t old = value_at(&attempt, place);
    bool stores = would_store(operation, old);
    remember(operation->access == STORE ? 0 : old);
    if (operation->access != STORE)
        read_at(attempt.atomic, place,
                operation->expected && !stores ? operation->failure_order : attempt.order);
    if (stores)
        store_behind(&attempt, place, new_value(operation, old));
    note_step(stores ? "stores" : "loads", stores ? new_value(operation, old) : old,
              operation->code);
    return old;
}

/* ---- Fences ---- */

static unsigned one_way(UNUSED const void *arg)
{
    return 1;
}

/* Returns false if the fence is to be left out. */
static bool reach_fence(enum access kind, const void *code)
{
    if (current_thread() == MOST_THREADS ||
        order_in_force(kind, nullptr, memory_order_seq_cst) != memory_order_seq_cst)
        return false;
    take_turn(one_way, nullptr);
    remember(kind);
    note_step("fences", 0, code);
    return true;
}

static void fence_now(memory_order order)
{
    if (order != memory_order_release)
        join(&me()->view, &me()->unacquired);
    if (order == memory_order_seq_cst)
        me()->view.known = state.sequential |= me()->view.known;
    if (order >= memory_order_release)
        release_into(&me()->at_fence);
}

void thread_fence(memory_order order, const void *code)
{
    if (order != memory_order_relaxed && reach_fence(THREAD_FENCE, code))
        fence_now(order);
}

void light_fence(const void *code)
{
    if (!reach_fence(LIGHT_FENCE, code) || !current_is_enrolled())
        return;
    state.light |= me()->view.known;
    me()->view.known |= state.heavy;
}

void heavy_fence(void)
{
    if (!reach_fence(HEAVY_FENCE, __builtin_return_address(0)))
        return;
    me()->view.known |= state.light;
    fence_now(memory_order_seq_cst);
    state.heavy |= me()->view.known;
}

/* ---- Waiting. A store reaches every thread in the end. ---- */

static unsigned place_first_read(const struct observer *observer, unsigned number)
{
    unsigned id = observer->first_read[number];
    return id ? last_known(&state.atomics[number], (unsigned __int128)1 << (id - 1)) : 0;
}

static uint32_t news_for(const struct observer *observer)
{
    uint32_t news = 0;
    for (unsigned i = 0; i < MOST_ATOMICS; i++)
        if (observer->polled >> i & 1 && place_first_read(observer, i) < state.atomics[i].count)
            news |= UINT32_C(1) << i;
    return news;
}

static unsigned count_news(const void *observer)
{
    return (unsigned)__builtin_popcount(news_for(observer));
}

void await_news(void)
{
    unsigned way = take_turn(count_news, me());
    unsigned number = nth_bit(news_for(me()), way);
    me()->view.known |= up_to(&state.atomics[number], place_first_read(me(), number) + 1);
    me()->polled = 0;
    memset(me()->first_read, 0, sizeof me()->first_read);
    remember(0);
    note_step("polls again", 0, __builtin_return_address(0));
}

struct awaited {
    struct attempt attempt;
    uint32_t value;
    bool equal;
};

static unsigned has_come(const void *arg)
{
    const struct awaited *awaited = arg;
    const struct attempt *attempt = &awaited->attempt;
    return (value_at(attempt, attempt->atomic->count) == awaited->value) == awaited->equal;
}

void await_value(const _Atomic uint32_t *word, uint32_t value, bool equal)
{
    struct atomic *atomic = &state.atomics[number_of(tracked_offset(word), true)];
    const struct operation load = { .address = (void *)word, .size = sizeof *word };
    take_turn(has_come, &(struct awaited){ { &load, .atomic = atomic }, value, equal });
    me()->view.known |= up_to(atomic, atomic->count);
    remember(0);
    note_step("wakes", 0, __builtin_return_address(0));
}
