#include "psm/contest.h"

/* Copies between trials: few at first, so that a short job gains too. */
enum { LEAST_PATIENCE = 24, MOST_PATIENCE = 768 };

unsigned contest_choose(struct contest *contest, unsigned ways, unsigned trial_length)
{
    unsigned turn = contest->since_trial++, trial_at = LEAST_PATIENCE + contest->patience;
    if (likely(turn < trial_at))
        return contest->leader;
    if (turn + 1 == trial_at + (ways - 1) * trial_length) {
        contest->since_trial = 0;
        contest->patience = (uint16_t)min_size(2UL * trial_at, MOST_PATIENCE);
    }
    return (contest->leader + 1 + (turn - trial_at) / trial_length) % ways;
}

/* The least, because interrupts and cold caches only ever add. */
static uint32_t cost_of(const struct contest *contest, unsigned way)
{
    uint32_t least = UINT32_MAX;
    for (size_t i = 0; i < CONTEST_SAMPLES; i++)
        if (contest->costs[way][i] && contest->costs[way][i] < least)
            least = contest->costs[way][i];
    return least;
}

void contest_record(struct contest *contest, unsigned way, uint32_t cost)
{
    contest->costs[way][contest->next_sample[way]] = cost;
    contest->next_sample[way] = (uint8_t)((contest->next_sample[way] + 1) % CONTEST_SAMPLES);
    /* A trial counts its ways from the leader. */
    if (contest->since_trial > LEAST_PATIENCE + contest->patience)
        return;
    for (unsigned rival = 0; rival < CONTEST_WAYS; rival++)
        if (cost_of(contest, rival) < cost_of(contest, contest->leader))
            contest->leader = (uint8_t)rival;
}
