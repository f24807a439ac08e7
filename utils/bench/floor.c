#include "utils/bench/floor.h"

#include <err.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/shm.h>

#include "base/clock.h"
#include "base/compiler.h"

enum {
    LINES = 64,
    TRIPS = 2 * LINES,
    RALLIES = 11,
    SPINS = 1000,
    LAG = 2 * USEC,
    RING_SIZE = 256 * KIB,
    MAX_SLOT = 32 * KIB,
    TURN_SIZE = sizeof(uint64_t),
};

/* Processors fetch lines in pairs. */
struct line {
    alignas(2 * CACHE_LINE) _Atomic uint64_t word;
};

struct floor_memory {
    char ring[RING_SIZE];
    struct line consumed;
    struct line ping[LINES], pong[LINES];
};

const size_t floor_memory_size = sizeof(struct floor_memory);

void floor_join(struct floor *floor, int id)
{
    *floor = (struct floor){ .memory = shmat(id, nullptr, 0), .id = id, .side = 1 };
    if (floor->memory == (void *)-1)
        err(EXIT_FAILURE, "cannot map the memory for measuring the floor");
}

void floor_create(struct floor *floor)
{
    int id = shmget(IPC_PRIVATE, sizeof(struct floor_memory), 0600);
    if (id < 0)
        err(EXIT_FAILURE, "cannot make the memory for measuring the floor");
    floor_join(floor, id);
    floor->side = 0;
    shmctl(id, IPC_RMID, nullptr); /* Linux lets others attach until the last user is gone. */
}

static COLD void give_way(const struct floor *floor)
{
    if (floor->idle)
        floor->idle();
    sched_yield();
}

/* One turn of a waiting loop. Returns whether the other side seems not to be running. */
INLINE bool stalled(const struct floor *floor, unsigned *spins)
{
    cpu_relax();
    if (likely(++*spins % SPINS))
        return false;
    give_way(floor);
    return true;
}

/* Acquire, paired with the release in publish: slots are filled before their turn is seen, and
 * emptied before their credit is. */
INLINE uint64_t peek(_Atomic uint64_t *word)
{
    return atomic_load_explicit(word, memory_order_acquire);
}

INLINE void publish(_Atomic uint64_t *word, uint64_t value)
{
    atomic_store_explicit(word, value, memory_order_release);
}

/* Returns whether it had to give the core away. */
INLINE bool await(const struct floor *floor, _Atomic uint64_t *word, uint64_t value)
{
    bool slow = false;
    for (unsigned spins = 0; peek(word) != value;)
        slow |= stalled(floor, &spins);
    return slow;
}

/* ---- The line ---- */

/* A ping holds twice the trip's number, plus one if it ends the rally. Each trip takes the next
 * lines, which is quicker than using the same ones, and evens out where they live in the cache. */
static bool trip(struct floor *floor, bool last)
{
    uint64_t number = ++floor->trips, value = 2 * number + last;
    publish(&floor->memory->ping[number % LINES].word, value);
    return await(floor, &floor->memory->pong[number % LINES].word, value);
}

/* On a busy host the rally ends early. */
static double serve(struct floor *floor)
{
    unsigned trips = 0;
    trip(floor, false);
    nsec_t start = clock_now();
    for (bool slow = false; trips < TRIPS && !slow; trips++)
        slow = trip(floor, false);
    nsec_t elapsed = clock_now() - start;
    trip(floor, true);
    return (double)elapsed / (2.0 * trips);
}

static void echo(struct floor *floor)
{
    for (uint64_t value = 0; value % 2 == 0;) {
        uint64_t number = ++floor->trips;
        _Atomic uint64_t *ping = &floor->memory->ping[number % LINES].word;
        for (unsigned spins = 0; (value = peek(ping)) / 2 != number;)
            stalled(floor, &spins);
        publish(&floor->memory->pong[number % LINES].word, value);
    }
}

static int by_value(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

double floor_line(struct floor *floor)
{
    double times[RALLIES] = {};
    for (size_t i = 0; i < RALLIES; i++) {
        if (floor->side == 0)
            times[i] = serve(floor);
        else
            echo(floor);
    }
    qsort(times, RALLIES, sizeof *times, by_value);
    return times[RALLIES / 2];
}

/* ---- The ring ---- */

/* A reader on the writer's heels takes each line from it before the write is done. */
static OUTLINE void fall_behind(const struct floor *floor, _Atomic uint64_t *word, uint64_t value)
{
    for (nsec_t until = clock_now() + LAG; clock_now() < until;)
        cpu_relax();
    await(floor, word, value);
}

/* A slot is whole lines, and ends with the number of the fragment that it holds. */
INLINE void stream(struct floor *floor, char *buffer, size_t size, uint64_t count, bool sending)
{
    char *ring = floor->memory->ring;
    _Atomic uint64_t *consumed = &floor->memory->consumed.word;
    const size_t slot_size = min_size(round_up(TURN_SIZE + size, CACHE_LINE), MAX_SLOT);
    const size_t room = slot_size - TURN_SIZE, slots = RING_SIZE / slot_size;
    uint64_t turn = floor->fragments, credited = turn;
    size_t index = 0;

    for (; count; count--) {
        for (size_t offset = 0; offset < size; offset += room) {
            char *slot = ring + index * slot_size;
            _Atomic uint64_t *slot_turn = (_Atomic uint64_t *)(slot + room);
            size_t length = min_size(size - offset, room);
            index = index + 1 < slots ? index + 1 : 0;
            turn++;
            if (sending) {
                if (turn - credited > slots)
                    for (unsigned spins = 0; turn - (credited = peek(consumed)) > slots;)
                        stalled(floor, &spins);
                memcpy(slot, buffer + offset, length);
                publish(slot_turn, turn);
            } else {
                if (peek(slot_turn) != turn)
                    fall_behind(floor, slot_turn, turn);
                memcpy(buffer + offset, slot, length);
                if (turn - credited >= slots / 8)
                    publish(consumed, credited = turn);
            }
        }
    }
    if (sending)
        await(floor, consumed, turn);
    else
        publish(consumed, turn);
    floor->fragments = turn;
}

/* Constant sizes turn a small copy into a few moves. */
void floor_stream(struct floor *floor, void *buffer, size_t size, uint64_t count)
{
    const size_t one_line = CACHE_LINE - TURN_SIZE;
    bool sending = floor->side == 0;
    if (size <= sizeof(uint64_t))
        stream(floor, buffer, sizeof(uint64_t), count, sending);
    else if (size <= one_line)
        stream(floor, buffer, one_line, count, sending);
    else
        stream(floor, buffer, size, count, sending);
}
