/* The host's cache, between real processes. */
#include "subnet/cache.h"
#include "test/support/unit.h"
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

enum { NOBODY = 65534, RANKS = 12, KEYS = 500 };

static uint64_t port_guid; /* Keeps tests and runs apart. */
static struct answer seen;

static int next_port(UNUSED void **state)
{
    port_guid = port_guid ? port_guid + 1 : (uint64_t)getpid() << 32;
    return 0;
}

static struct cache join(void)
{
    struct cache cache = { .member = 0 };
    assert_int_equal(cache_open(&cache, &(skua_subnet_opts){ .size = 0 }, port_guid), 0);
    return cache;
}

static struct cache_key key(unsigned number)
{
    return cache_key(&(skua_subnet_query){ .modifier = number });
}

static enum cache_verdict look(struct cache *cache, unsigned number, nsec_t now)
{
    return cache_consult(cache, key(number), now, now, &seen);
}

static void put(struct cache *cache, unsigned number)
{
    cache_store(cache, key(number), &(struct answer){ .record = { (uint8_t)number } }, 1, 10 * SEC);
}

static void learn(struct cache *cache, unsigned number)
{
    assert_int_equal(look(cache, number, 1), CACHE_CLAIMED);
    put(cache, number);
}

/* Runs body in a process that then stops itself, and does not outlive a test that fails. */
static pid_t start_stopped(void (*body)(void))
{
    pid_t pid = fork();
    if (!pid) {
        setenv("CMOCKA_TEST_ABORT", "1", true);
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        body();
        prctl(PR_SET_PDEATHSIG, SIGKILL); /* A change of user clears it. */
        raise(SIGSTOP);
        _exit(0);
    }
    return pid;
}

static pid_t await_stop(pid_t pid)
{
    int status;
    assert_int_equal(waitpid(pid, &status, WUNTRACED), pid);
    assert_true(WIFSTOPPED(status));
    return pid;
}

static void end(pid_t pid)
{
    kill(pid, SIGKILL);
    waitpid(pid, nullptr, 0);
}

static void learn_seven(void)
{
    struct cache cache = join();
    learn(&cache, 7);
}

static void it_lives_as_long_as_any_member(UNUSED void **state)
{
    pid_t founder = await_stop(start_stopped(learn_seven));
    struct cache second = join();
    end(founder);
    struct cache third = join();
    assert_int_equal(look(&third, 7, 1), CACHE_HIT);
    assert_int_equal(seen.record[0], 7);
    cache_close(&second);
    cache_close(&third);

    end(await_stop(start_stopped(learn_seven)));
    end(await_stop(start_stopped(learn_seven))); /* SIGKILL left nothing to find. */
}

static struct {
    pthread_barrier_t start;
    _Atomic unsigned claims;
} *race;

static void want_every_key(void)
{
    pthread_barrier_wait(&race->start);
    struct cache cache = join();
    for (unsigned i = 0; i < KEYS; i++)
        for (enum cache_verdict verdict; (verdict = look(&cache, i, 1)) != CACHE_HIT; sched_yield())
            if (verdict == CACHE_CLAIMED) {
                race->claims++;
                put(&cache, i);
            }
}

static void ranks_that_start_together_ask_once(void **state)
{
    race = mmap(nullptr, sizeof *race, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_barrierattr_t shared;
    pthread_barrierattr_init(&shared);
    pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&race->start, &shared, RANKS);
    for (int round = 0; round < 5; round++) {
        pid_t ranks[RANKS];
        next_port(state);
        race->claims = 0;
        for (int i = 0; i < RANKS; i++)
            ranks[i] = start_stopped(want_every_key);
        for (int i = 0; i < RANKS; i++)
            await_stop(ranks[i]);
        for (int i = 0; i < RANKS; i++)
            end(ranks[i]);
        assert_int_equal(race->claims, KEYS);
    }
}

static void claims_and_answers_lapse(UNUSED void **state)
{
    struct cache a = join(), b = join();
    assert_int_equal(look(&a, 1, 1), CACHE_CLAIMED);
    cache_renew(&a, CACHE_LEASE);
    assert_int_equal(look(&b, 1, 2 * CACHE_LEASE - 1), CACHE_PENDING);
    assert_int_equal(look(&b, 1, 2 * CACHE_LEASE), CACHE_CLAIMED);
    cache_close(&b);
    learn(&a, 1);
    assert_int_equal(look(&a, 1, 10 * SEC), CACHE_HIT);
    assert_int_equal(look(&a, 1, 11 * SEC), CACHE_CLAIMED);

    cache_store(&a, key(1), &(struct answer){ .err = SKUA_SUBNET_ERR_TIMEOUT }, 20 * SEC, 0);
    assert_int_equal(cache_consult(&a, key(1), 19 * SEC, 21 * SEC, &seen), CACHE_HIT);
    assert_int_equal(seen.err, SKUA_SUBNET_ERR_TIMEOUT);
    assert_int_equal(look(&a, 1, 21 * SEC), CACHE_CLAIMED);
    cache_empty(&a);
    put(&a, 1); /* It was asked for before the change. */
    learn(&a, 1);
    cache_close(&a);
}

static void a_change_empties_it(UNUSED void **state)
{
    struct cache cache = join();
    for (unsigned change = 0; change <= 5; change++) {
        cache_see_vantage(&cache, &(struct vantage){ .lid = 4, .sm_lid = 1 });
        cache_see_sm(&cache, 0xa, 100);
        cache_see_port(&cache, 0xc, 8);
        learn(&cache, change);
        cache_see_port(&cache, 0xc, change == 1 ? 9 : 8);
        cache_see_vantage(
            &cache, &(struct vantage){ .lid = change == 2 ? 5 : 4, .sm_lid = change == 3 ? 2 : 1 });
        cache_see_sm(&cache, change == 4 ? 0xb : 0xa, change == 5 ? 99 : 101);
        assert_int_equal(look(&cache, change, 1), change ? CACHE_CLAIMED : CACHE_HIT);
    }
    for (unsigned i = 10; i < 300 * 1000; i++) /* So does filling up. */
        learn(&cache, i);
    learn(&cache, 10);
    cache_close(&cache);
}

static void hold_the_lock(void)
{
    struct cache cache = join();
    pthread_mutex_lock(cache.share.memory);
}

static void a_member_stuck_in_the_lock_stops_nobody(UNUSED void **state)
{
    if (syscall(SYS_get_robust_list, 0, &(void *){ nullptr }, &(size_t){}) < 0) {
        print_message("[  SKIPPED ] there are no robust mutexes here\n");
        skip();
    }
    struct cache cache = join();
    learn(&cache, 1);
    end(await_stop(start_stopped(hold_the_lock)));
    learn(&cache, 1);
    pid_t stuck = await_stop(start_stopped(hold_the_lock));
    learn(&cache, 1);
    end(stuck);
    cache_close(&cache);
}

static void mark(void *memory)
{
    *(char *)memory = 'n';
}

/* Makes the memory, and returns a socket that has its signpost's name but does not yet listen. */
static int bind_for_marked_memory(void)
{
    struct share ours;
    struct sockaddr_un name;
    socklen_t size = sizeof name;
    assert_true(share_open(&ours, port_guid, KIB, mark));
    *(char *)ours.memory = 'x';
    assert_int_equal(getsockname(ours.signpost, (struct sockaddr *)&name, &size), 0);
    close(ours.signpost);
    int signpost = socket(AF_UNIX, SOCK_STREAM, 0);
    assert_int_equal(bind(signpost, (struct sockaddr *)&name, size), 0);
    return signpost;
}

static void found_slowly(void)
{
    int signpost = bind_for_marked_memory();
    raise(SIGSTOP);
    usleep(300 * 1000);
    assert_int_equal(listen(signpost, 8), 0);
}

static void a_founder_that_is_descheduled_is_waited_for(UNUSED void **state)
{
    struct share share;
    pid_t founder = await_stop(start_stopped(found_slowly));
    kill(founder, SIGCONT);
    assert_true(share_open(&share, port_guid, KIB, mark));
    assert_int_equal(*(char *)share.memory, 'x');
    share_close(&share);
    end(founder);
}

/* Another user offers memory under our name, in just the way that we would. */
static void offer_as_nobody(void)
{
    int signpost = bind_for_marked_memory();
    assert_int_equal(setresuid(NOBODY, NOBODY, NOBODY), 0);
    assert_int_equal(listen(signpost, 8), 0);
}

static void another_user_is_not_trusted(UNUSED void **state)
{
    if (geteuid()) {
        print_message("it takes root to be two users\n");
        skip();
    }
    pid_t stranger = await_stop(start_stopped(offer_as_nobody));
    struct share first, second;
    assert_true(share_open(&first, port_guid, KIB, mark));
    assert_int_equal(*(char *)first.memory, 'n');
    *(char *)first.memory = 'y';
    assert_true(share_open(&second, port_guid, KIB, mark));
    assert_int_equal(*(char *)second.memory, 'y');
    share_close(&first);
    share_close(&second);
    end(stranger);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(it_lives_as_long_as_any_member, next_port),
        cmocka_unit_test_setup(ranks_that_start_together_ask_once, next_port),
        cmocka_unit_test_setup(claims_and_answers_lapse, next_port),
        cmocka_unit_test_setup(a_change_empties_it, next_port),
        cmocka_unit_test_setup(a_member_stuck_in_the_lock_stops_nobody, next_port),
        cmocka_unit_test_setup(a_founder_that_is_descheduled_is_waited_for, next_port),
        cmocka_unit_test_setup(another_user_is_not_trusted, next_port),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
