/* Seeded random numbers, so that a failure replays from one number. */
#ifndef TEST_SUPPORT_RANDOM_H
#define TEST_SUPPORT_RANDOM_H

#include <stdint.h>
#include <stdlib.h>

struct rng {
    unsigned short state[3];
};

/* TEST_SEED picks other histories than the usual ones. */
static inline unsigned test_seed(void)
{
    const char *text = getenv("TEST_SEED");
    return text ? (unsigned)strtoul(text, nullptr, 0) : 1;
}

static inline struct rng rng_make(unsigned stream)
{
    return (struct rng){ { (unsigned short)stream, (unsigned short)test_seed(), 0x5eed } };
}

static inline uint64_t rng_bits(struct rng *rng)
{
    uint64_t high = (uint32_t)jrand48(rng->state);
    return high << 32 | (uint32_t)jrand48(rng->state);
}

static inline size_t rng_below(struct rng *rng, size_t limit)
{
    return (size_t)(erand48(rng->state) * (double)limit);
}

static inline bool rng_one_in(struct rng *rng, size_t odds)
{
    return rng_below(rng, odds) == 0;
}

/* Below 2^bits, with every order of magnitude as likely as the others. */
static inline size_t rng_size(struct rng *rng, unsigned bits)
{
    return rng_below(rng, (size_t)1 << rng_below(rng, bits + 1));
}

#endif
