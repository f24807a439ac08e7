/* What C has no words for. */
#ifndef BASE_COMPILER_H
#define BASE_COMPILER_H

#include <stddef.h>

#define likely(x) __builtin_expect(!!(x), 1)
#define unlikely(x) __builtin_expect(!!(x), 0)

/* A fast path is built of INLINE pieces, and keeps what is rare OUTLINE so as to stay small. */
#define INLINE static inline __attribute__((always_inline))
#define OUTLINE __attribute__((noinline))
#define COLD __attribute__((cold, noinline))
#define FLATTEN __attribute__((flatten))
#define UNUSED [[maybe_unused]]
#define PRINTF(format_at, args_at) __attribute__((format(printf, format_at, args_at)))

#define container_of(pointer, type, member) \
    ((type *)(void *)((char *)(pointer) - offsetof(type, member)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

enum { CACHE_LINE = 64, KIB = 1024, MIB = 1024 * KIB };

static inline size_t min_size(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t max_size(size_t a, size_t b)
{
    return a > b ? a : b;
}

/* unit is a power of two. */
static inline size_t round_up(size_t size, size_t unit)
{
    return (size + unit - 1) & ~(unit - 1);
}

/* Starts to take a cache line away from other cores. Any address will do. */
static inline void prefetch_to_write(const void *address)
{
#if defined(__x86_64__)
    /* The builtin only reads, unless the whole build assumes a newer processor. */
    __asm__ volatile("prefetchw (%0)" : : "r"(address));
#else
    __builtin_prefetch(address, 1);
#endif
}

/* Tells the processor that this is a spin loop. */
static inline void cpu_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

#endif
