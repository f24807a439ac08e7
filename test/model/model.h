/* Runs the product's own source under every schedule, and every outcome that weak memory allows.
 *
 * The source is compiled with -fsanitize=thread, which turns each access into a call that names its
 * ordering. memory.c takes those calls in place of the sanitizer. Threads are coroutines, and Spin
 * chooses which goes next and which store it reads. A scenario fails on a data race, on a check, or
 * when every thread that has not ended waits, which is what a lost frame or wake-up comes to. */
#ifndef TEST_MODEL_MODEL_H
#define TEST_MODEL_MODEL_H

#include "base/compiler.h"
#include <stdatomic.h>
#include <stdint.h>

enum { MOST_THREADS = 3 };

/* ---- For scenarios ---- */

/* Each list ends with zeros. */
struct scenario {
    const char *name;
    void (*set_up)(void);
};
extern const struct scenario lane_scenarios[], lock_scenarios[];

/* Memory that threads may change. All else is constant once they start. */
void track(void *memory, size_t size);
#define TRACK(object) track(&(object), sizeof(object))

typedef void routine(void *arg);
/* A heavy fence reaches the thread only if it is enrolled. */
void spawn(routine *run, void *arg, bool enrolled);

enum access { LOAD, STORE, UPDATE, THREAD_FENCE, LIGHT_FENCE, HEAVY_FENCE };

/* Names a fault that the search must find: such accesses have only this order. A fence has no
 * memory, and is left out. */
void weakening(const char *name, enum access access, const void *memory, size_t size,
               memory_order order);
#define WEAKENING(name, access, object, order) \
    weakening(name, access, &(object), sizeof(object), order)

static inline void weaken_asymmetric_fences(void)
{
    weakening("heavy-fence", HEAVY_FENCE, nullptr, 0, memory_order_relaxed);
    weakening("light-fence", LIGHT_FENCE, nullptr, 0, memory_order_relaxed);
}

#define check(condition) ((condition) ? (void)0 : model_fail("not true: " #condition))
[[noreturn]] void model_fail(const char *why);

/* In a loop that polls: waits until something that it read since the last call has changed. */
void await_news(void);

/* Stands for a descriptor that turns readable. Its calls order memory as the kernel's locks do. */
struct event {
    _Atomic uint32_t raised;
};
void event_set(struct event *event, bool raised);
void event_await(struct event *event);

/* Whether a system call for a heavy fence works. */
extern bool has_membarrier;

/* ---- Between the parts of the model ---- */

/* Parks this thread until the search picks one of its count(arg) ways to go on, and returns that.
 */
unsigned take_turn(unsigned (*count)(const void *arg), const void *arg);
/* MOST_THREADS while the scenario is set up. */
unsigned current_thread(void);
bool current_is_enrolled(void);
bool is_on_a_stack(const void *address);
/* A number for each tracked byte, below TRACKED_BYTES, or else -1. */
enum { TRACKED_BYTES = 128 * KIB };
long tracked_offset(const void *address);
memory_order order_in_force(enum access access, const void *address, memory_order order);
/* For the account of a failure. */
void note_step(const char *what, uint64_t value, const void *code);

void memory_start(void);
/* All that decides what the threads can do from here on. */
const void *memory_state(size_t *size);
void heavy_fence(void);
/* Waits until the newest store there is, or is not, this value. */
void await_value(const _Atomic uint32_t *word, uint32_t value, bool equal);
void system_start(void);

#endif
