/* Ranks that share one core. */
#include "test/messaging/ranks.h"

#include <sched.h>

enum { MEDIUM = 40000 };

static void bounce(skua_epaddr *peer, struct letter letter)
{
    (rank ? receive_letter : send_letter)(peer, letter);
    (rank ? send_letter : receive_letter)(peer, letter);
}

static void bounce_both_kinds(void)
{
    join_job();
    skua_epaddr *peer = peer_at(!rank);
    struct letter letter = numbered(1, MEDIUM);
    for (int i = 0; i < 1000; i++)
        bounce(peer, letter);
    assert_int_equal(counter_sum(me, "large_sent"), 0);

    letter.flags = SKUA_MQ_PATIENT;
    for (int i = 0; i < 1000; i++)
        bounce(peer, letter);
    assert_true(counter_sum(me, "large_sent") > 0);
    leave_job();
}

TEST(only_patient_sends_wait_for_their_receives_on_a_shared_core, LANES)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    run_ranks(2, bounce_both_kinds);
}
