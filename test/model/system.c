/* The kernel and the C library, as threads of the model see them. */
#include "base/clock.h"
#include "base/membarrier.h"
#include "test/model/model.h"
#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <stdarg.h>

#pragma GCC diagnostic ignored "-Wmissing-prototypes"

bool has_membarrier = true;

static struct {
    _Atomic uint32_t futex_wakes;
    nsec_t now[MOST_THREADS + 1];
    bool failed_to_lock[MOST_THREADS];
    alignas(CACHE_LINE) char lines[MOST_THREADS + 1][CACHE_LINE];
} kernel;

void system_start(void)
{
    TRACK(kernel);
}

void event_set(struct event *event, bool raised)
{
    atomic_exchange_explicit(&event->raised, raised, memory_order_acq_rel);
}

void event_await(struct event *event)
{
    await_value(&event->raised, true, true);
    atomic_load_explicit(&event->raised, memory_order_acquire);
}

/* Under the lock of its queue, the kernel compares the word and only then sleeps. */
static void futex(const _Atomic uint32_t *word, int command, uint32_t expected)
{
    bool wakes = command == FUTEX_WAKE_PRIVATE;
    uint32_t seen = atomic_fetch_add_explicit(&kernel.futex_wakes, wakes, memory_order_acq_rel);
    if (!wakes && atomic_load_explicit(word, memory_order_relaxed) == expected)
        await_value(&kernel.futex_wakes, seen, false);
}

static long membarrier(int command)
{
    if (!has_membarrier)
        return -1;
    if (command == MEMBARRIER_CMD_PRIVATE_EXPEDITED || command == MEMBARRIER_CMD_GLOBAL_EXPEDITED)
        heavy_fence();
    return command == MEMBARRIER_CMD_QUERY ? MEMBARRIER_CMD_PRIVATE_EXPEDITED : 0;
}

long __wrap_syscall(long number, ...)
{
    va_list args;
    va_start(args, number);
    long result = 0;
    if (number == SYS_futex) {
        const _Atomic uint32_t *word = va_arg(args, void *);
        int command = va_arg(args, int);
        futex(word, command, va_arg(args, uint32_t));
    } else {
        check(number == SYS_membarrier);
        result = membarrier(va_arg(args, int));
    }
    va_end(args);
    return result;
}

/* Any interval has always passed. */
int __wrap_clock_gettime(UNUSED clockid_t clock, struct timespec *time)
{
    *time = to_timespec(kernel.now[current_thread()] += SEC);
    return 0;
}

int __wrap_sched_yield(void)
{
    await_news();
    return 0;
}

/* One line for each thread. */
void *__wrap_aligned_alloc(UNUSED size_t alignment, size_t size)
{
    check(size <= CACHE_LINE);
    return kernel.lines[current_thread()];
}

void *model_thread_pointer(void)
{
    return &kernel.now[current_thread()];
}

static bool try_to_lock(pthread_mutex_t *mutex)
{
    return atomic_compare_exchange_strong_explicit((_Atomic uint32_t *)mutex, &(uint32_t){}, 1,
                                                   memory_order_acquire, memory_order_relaxed);
}

int __wrap_pthread_mutex_lock(pthread_mutex_t *mutex)
{
    do
        await_value((_Atomic uint32_t *)mutex, 0, true);
    while (!try_to_lock(mutex));
    return 0;
}

int __wrap_pthread_mutex_timedlock(pthread_mutex_t *mutex, UNUSED const struct timespec *until)
{
    return try_to_lock(mutex) ? 0 : ETIMEDOUT;
}

/* Further failures would tell a spinning thread nothing new, so its second try waits. */
int __wrap_pthread_mutex_trylock(pthread_mutex_t *mutex)
{
    bool *failed = &kernel.failed_to_lock[current_thread()];
    *failed = *failed ? __wrap_pthread_mutex_lock(mutex) : !try_to_lock(mutex);
    return *failed ? EBUSY : 0;
}

int __wrap_pthread_mutex_unlock(pthread_mutex_t *mutex)
{
    atomic_store_explicit((_Atomic uint32_t *)mutex, 0, memory_order_release);
    return 0;
}
