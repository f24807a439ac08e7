/* Finds the cheapest of a few ways to copy, from what each has cost lately. That depends on the
 * processor and on where two ranks run, which can change in mid-run. So the ways that are behind
 * get a short trial now and then. */
#ifndef PSM_CONTEST_H
#define PSM_CONTEST_H

#include "base/clock.h"
#include "base/compiler.h"

enum { CONTEST_WAYS = 3, CONTEST_SAMPLES = 3 };

/* All zero at first, when way 0 leads. */
struct contest {
    uint32_t costs[CONTEST_WAYS][CONTEST_SAMPLES];
    uint8_t next_sample[CONTEST_WAYS];
    uint8_t leader;
    uint16_t since_trial, patience;
};

/* The way for the next copy, which is below ways. A trial gives each way that many copies, of which
 * the last CONTEST_SAMPLES count. */
unsigned contest_choose(struct contest *contest, unsigned ways, unsigned trial_length);
void contest_record(struct contest *contest, unsigned way, uint32_t cost);

/* Picoseconds for each byte of a copy that began at started and has just ended. Never 0. */
static inline uint32_t copy_cost(nsec_t started, size_t size)
{
    return (uint32_t)min_size(1000 * (clock_now() - started) / size + 1, UINT32_MAX / 2);
}

#endif
