/* Each way to copy, and the contest that chooses among them. */
#include "base/copy.h"
#include "psm/contest.h"
#include "test/support/cases.h"
#include "test/support/pattern.h"
#include "test/support/random.h"

enum { ROOM = 32 * KIB, ROUNDS = 3000 };

static char source[ROOM], copied[ROOM], expected[ROOM];

static void begin_round(unsigned round)
{
    pattern_fill(source, ROOM, round + 1);
    memset(copied, 0, ROOM);
    memset(expected, 0, ROOM);
}

TEST(each_way_copies_just_its_bytes_at_any_alignment)
{
    struct rng rng = rng_make(0);
    for (unsigned round = 0; round < ROUNDS; round++) {
        begin_round(round);
        size_t size = rng_size(&rng, 14), to = rng_size(&rng, 12), from = rng_size(&rng, 12);
        copy_by(round % COPY_WAYS, copied + to, source + from, size);
        memcpy(expected + to, source + from, size);
        assert_int_equal(memcmp(copied, expected, ROOM), 0);
    }
}

TEST(blocks_are_packed_and_unpacked_from_any_offset)
{
    enum { COUNT = 50 };
    static const size_t lengths[] = { 1, 2, 3, 4, 8, 16, 24, 100 };
    struct rng rng = rng_make(0);
    for (unsigned round = 0; round < ROUNDS; round++) {
        begin_round(round);
        size_t length = lengths[round % COUNT_OF(lengths)];
        ptrdiff_t stride = (ptrdiff_t)(length + rng_size(&rng, 6)) * (rng_one_in(&rng, 2) ? 1 : -1);
        size_t offset = rng_below(&rng, COUNT * length);
        size_t size = rng_below(&rng, COUNT * length - offset + 1);
        char flat[COUNT * 100];
        blocks_pack(&(struct blocks){ source + ROOM / 2, length, stride }, offset, flat, size);
        blocks_unpack(&(struct blocks){ copied + ROOM / 2, length, stride }, offset, flat, size);
        for (size_t i = offset; i < offset + size; i++) {
            ptrdiff_t at = ROOM / 2 + (ptrdiff_t)(i / length) * stride + (ptrdiff_t)(i % length);
            assert_int_equal(flat[i - offset], source[at]);
            expected[at] = source[at];
        }
        assert_int_equal(memcmp(copied, expected, ROOM), 0);
    }
}

/* Returns how many of the copies took the cheapest way. Every fifth is interrupted. */
static unsigned compete(struct contest *contest, unsigned cheapest, unsigned copies)
{
    unsigned right = 0;
    for (unsigned i = 0; i < copies; i++) {
        unsigned way = contest_choose(contest, CONTEST_WAYS, CONTEST_SAMPLES);
        contest_record(contest, way, (way == cheapest ? 30U : 60U) + (i % 5 ? 0U : 1000U));
        right += way == cheapest;
    }
    return right;
}

TEST(a_contest_follows_the_cheapest_way_and_spends_little_on_trials)
{
    struct contest contest = {};
    assert_in_range(compete(&contest, 2, 100), 50, 100);
    for (unsigned cheapest = 0; cheapest < 2 * CONTEST_WAYS; cheapest++) {
        compete(&contest, cheapest % CONTEST_WAYS, 2000);
        assert_in_range(compete(&contest, cheapest % CONTEST_WAYS, 10000), 9900, 9999);
    }
}

int main(void)
{
    return cases_run("copy", nullptr, nullptr) != 0;
}
