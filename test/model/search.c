/* Threads as coroutines, and a copy of all their state at each level, so that Spin can go back. */
#include "test/model/search.h"
#include "test/model/model.h"

#define XXH_INLINE_ALL
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>
#include <xxhash.h>

enum { STACK_BYTES = 4 * KIB, MOST_REGIONS = 48, MOST_LEVELS = 400 };

struct thread {
    char stack[STACK_BYTES];
    ucontext_t context;
    routine *run;
    void *arg;
    bool enrolled;
    unsigned (*count)(const void *arg); /* nullptr once it has ended. */
    const void *count_arg;
    unsigned ways;
};

struct region {
    char *memory;
    size_t size, offset;
};

struct step {
    unsigned thread;
    const char *what;
    uint64_t value;
    const void *code;
};

struct search search;
static struct thread threads[MOST_THREADS];
static unsigned thread_count, current = MOST_THREADS, way;
static ucontext_t scheduler;
static const char *failure;

static struct region regions[MOST_REGIONS];
static size_t region_count, tracked_bytes;
static char saved[MOST_LEVELS][TRACKED_BYTES];
static unsigned level_in_memory;
static struct step steps[MOST_LEVELS];

static struct {
    bool chosen;
    enum access access;
    struct region where;
    memory_order order;
} weak;

/* ---- Setting up ---- */

void track(void *memory, size_t size)
{
    check(region_count < MOST_REGIONS && tracked_bytes + size <= TRACKED_BYTES);
    regions[region_count++] = (struct region){ memory, size, tracked_bytes };
    tracked_bytes += size;
}

static bool holds(const struct region *region, const void *address)
{
    return (uintptr_t)address - (uintptr_t)region->memory < region->size;
}

long tracked_offset(const void *address)
{
    for (const struct region *region = regions; region < regions + region_count; region++)
        if (holds(region, address))
            return (long)region->offset + ((const char *)address - region->memory);
    return -1;
}

void weakening(const char *name, enum access access, const void *memory, size_t size,
               memory_order order)
{
    const char *wanted = getenv("WEAKEN");
    printf("weakening %s\n", name);
    if (!wanted || strcmp(wanted, name) != 0)
        return;
    weak.chosen = true;
    weak.access = access;
    weak.where = (struct region){ .memory = (char *)memory, .size = size };
    weak.order = order;
}

memory_order order_in_force(enum access access, const void *address, memory_order order)
{
    bool applies =
        weak.chosen && access == weak.access && (!address || holds(&weak.where, address));
    return applies ? weak.order : order;
}

void spawn(routine *run, void *arg, bool enrolled)
{
    check(thread_count < MOST_THREADS);
    threads[thread_count++] = (struct thread){ .run = run, .arg = arg, .enrolled = enrolled };
}

/* With no SCENARIO, lists them all. */
static void set_up_scenario(void)
{
    const struct scenario *const lists[] = { lane_scenarios, lock_scenarios };
    const char *wanted = getenv("SCENARIO");
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        for (const struct scenario *scenario = lists[i]; scenario->name; scenario++) {
            if (!wanted)
                printf("scenario %s\n", scenario->name);
            else if (strcmp(wanted, scenario->name) == 0)
                scenario->set_up();
        }
    }
    if (!wanted)
        exit(0);
    check(thread_count);
}

/* ---- Inside a thread ---- */

unsigned current_thread(void)
{
    return current;
}

bool current_is_enrolled(void)
{
    return threads[current].enrolled;
}

bool is_on_a_stack(const void *address)
{
    return holds(&(struct region){ .memory = (char *)threads, .size = sizeof threads }, address);
}

unsigned take_turn(unsigned (*count)(const void *arg), const void *arg)
{
    struct thread *thread = &threads[current];
    check((char *)__builtin_frame_address(0) > thread->stack + KIB);
    thread->count = count;
    thread->count_arg = arg;
    swapcontext(&thread->context, &scheduler);
    return way;
}

void note_step(const char *what, uint64_t value, const void *code)
{
    steps[search.level] = (struct step){ current, what, value, code };
}

void model_fail(const char *why)
{
    failure = why;
    if (current < MOST_THREADS)
        setcontext(&scheduler);
    fprintf(stderr, "the model is at fault: %s\n", why);
    abort();
}

static void run_thread(void)
{
    threads[current].run(threads[current].arg);
    threads[current].count = nullptr;
}

/* ---- Between steps ---- */

static void resume(unsigned thread)
{
    current = thread;
    swapcontext(&scheduler, &threads[thread].context);
    current = MOST_THREADS;
}

static void tell_failure(void)
{
    for (const struct step *step = steps; step < steps + search.level; step++)
        printf("step %p thread %u %s %#llx\n", step->code, step->thread, step->what,
               (unsigned long long)step->value);
    printf("broken: %s\n", failure);
    search.broken = true;
}

static unsigned char take_stock(void)
{
    unsigned options = 0;
    bool all_ended = true;
    for (unsigned i = 0; !failure && i < thread_count; i++) {
        struct thread *thread = &threads[i];
        thread->ways = thread->count ? thread->count(thread->count_arg) : 0;
        options += thread->ways;
        all_ended &= !thread->count;
    }
    if (!options && !all_ended)
        failure = "a thread waits for ever";
    if (failure)
        tell_failure();

    size_t size;
    const void *state = memory_state(&size);
    XXH128_hash_t hash = XXH3_128bits(state, size);
    search.fingerprint[0] = hash.low64;
    search.fingerprint[1] = hash.high64;

    check(options <= UINT8_MAX && search.level < MOST_LEVELS);
    level_in_memory = search.level;
    for (const struct region *region = regions; region < regions + region_count; region++)
        memcpy(saved[search.level] + region->offset, region->memory, region->size);
    return (unsigned char)options;
}

unsigned char search_start(void)
{
    set_up_scenario();
    system_start();
    memory_start();
    track(threads, thread_count * sizeof *threads);
    for (unsigned i = 0; !failure && i < thread_count; i++) {
        ucontext_t *context = &threads[i].context;
        getcontext(context);
        context->uc_stack = (stack_t){ .ss_sp = threads[i].stack, .ss_size = STACK_BYTES };
        context->uc_link = &scheduler;
        makecontext(context, run_thread, 0);
        resume(i);
    }
    check(!failure);
    return take_stock();
}

unsigned char search_step(unsigned choice)
{
    if (level_in_memory != search.level)
        for (const struct region *region = regions; region < regions + region_count; region++)
            memcpy(region->memory, saved[search.level] + region->offset, region->size);
    unsigned thread = 0;
    for (way = choice; way >= threads[thread].ways; thread++)
        way -= threads[thread].ways;
    resume(thread);
    search.level++;
    return take_stock();
}
