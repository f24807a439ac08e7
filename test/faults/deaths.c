/* Visitors that are killed at seeded moments, among hosts that keep talking. */
#include "test/faults/duet.h"

#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

enum phase { OPENING, CONNECTING, EAGER, BULK, ONE_SIDED, CLOSING, PHASES };
enum { VISITORS = 1000, AT_ONCE = 6, REMEMBERED = 4096 };

static struct {
    struct visitor {
        skua_addr addr;
        _Atomic unsigned voice; /* Once addr is there. */
        _Atomic nsec_t death;
        _Atomic enum phase phase;
    } visitors[REMEMBERED];
    pid_t pids[MOST_VOICES];
    _Atomic unsigned deaths[PHASES];
    _Atomic bool over;
} *scene;

static unsigned hosts;
static nsec_t soak_time, slowest_notice;

static struct visitor *visitor_of(unsigned voice)
{
    return &scene->visitors[voice % REMEMBERED];
}

static void enter_phase(struct visitor *visitor, enum phase phase, enum phase fatal, nsec_t delay)
{
    visitor->phase = phase;
    if (phase != fatal)
        return;
    timer_t timer;
    struct sigevent kill = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL };
    assert_int_equal(timer_create(CLOCK_MONOTONIC, &kill, &timer), 0);
    visitor->death = clock_now() + delay;
    timer_settime(timer, 0, &(struct itimerspec){ .it_value = to_timespec(delay) }, nullptr);
}

static void play_with_hosts(enum duet_kind kind, size_t length)
{
    for (unsigned host = 0; host < hosts; host++)
        duet_start(peer_at(host), kind, length);
}

static void visit(unsigned voice)
{
    struct visitor *visitor = visitor_of(voice);
    struct rng rng = rng_make(voice);
    enum phase fatal = voice % PHASES;
    nsec_t delay = 1 + rng_below(&rng, (size_t)20 * USEC << rng_below(&rng, 7));
    enter_phase(visitor, OPENING, fatal, delay);
    me = node_open();
    duets_begin(voice);
    enter_phase(visitor, CONNECTING, fatal, delay);
    visitor->addr = me->addr;
    visitor->voice = voice;
    play_with_hosts(DUET_LETTERS, 0);
    duets_wait(0);
    enter_phase(visitor, EAGER, fatal, delay);
    for (unsigned i = 0; i < 10; i++)
        play_with_hosts(DUET_LETTERS, rng_size(&rng, 15));
    duets_wait(0);
    enter_phase(visitor, BULK, fatal, delay);
    play_with_hosts(DUET_LETTERS, DUET_MOST - rng_size(&rng, 18));
    duets_wait(0);
    enter_phase(visitor, ONE_SIDED, fatal, delay);
    for (unsigned i = 0; i < 6; i++)
        play_with_hosts(DUET_PUTS + i % 3, rng_size(&rng, 19));
    duets_wait(0);
    enter_phase(visitor, CLOSING, fatal, delay);
    node_close(me, SKUA_FOREVER);
    raise(SIGKILL);
}

static void bury(pid_t *pid, unsigned voice)
{
    int status;
    assert_int_equal(waitpid(*pid, &status, 0), *pid);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    scene->deaths[visitor_of(voice)->phase]++;
    *pid = 0;
}

static void stop_a_host(struct rng *rng)
{
    pid_t host = scene->pids[rng_below(rng, hosts)];
    kill(host, SIGSTOP);
    usleep((useconds_t)rng_size(rng, 18));
    kill(host, SIGCONT);
}

static void choose_devices(bool with_shm)
{
    char devices[32];
    snprintf(devices, sizeof devices, "%s%s",
             soak_time && with_shm && !(row->offers & LANES) ? "shm," : "", row->transport);
    setenv("SKUA_DEVICES", devices, true);
}

static void send_visitors(void)
{
    pid_t pids[AT_ONCE] = {};
    struct rng rng = rng_make(0);
    nsec_t end = clock_now() + soak_time;
    unsigned voice = MOST_VOICES;
    for (; soak_time ? clock_now() < end : voice < MOST_VOICES + VISITORS; voice++) {
        pid_t *pid = &pids[voice % AT_ONCE];
        if (*pid)
            bury(pid, voice - AT_ONCE);
        if (soak_time && rng_one_in(&rng, 50))
            stop_a_host(&rng);
        choose_devices(rng_one_in(&rng, 2));
        *pid = fork();
        assert_true(*pid >= 0);
        if (!*pid) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            visit(voice);
        }
    }
    for (unsigned last = voice + AT_ONCE; voice < last; voice++)
        if (pids[voice % AT_ONCE])
            bury(&pids[voice % AT_ONCE], voice - AT_ONCE);
    scene->over = true;
}

static void see_off(skua_epaddr *peer, skua_err err)
{
    for (unsigned host = 0; host < hosts && !scene->over; host++)
        assert_ptr_not_equal(peer, host == rank ? nullptr : peer_at(host));
    nsec_t now = clock_now(),
           death = mortal_voice(peer) ? visitor_of(mortal_voice(peer))->death : 0;
    if (err == SKUA_ERR_PEER_DIED && death && now > death)
        slowest_notice = later(slowest_notice, now - death);
    skua_disconnect(peer, 0);
}

/* Some visitors are called while they call, and some when they are already dead. */
static void call_on_visitors(unsigned *next)
{
    for (unsigned voice = *next; voice < *next + 2 * AT_ONCE; voice++) {
        struct visitor *visitor = visitor_of(voice);
        if (visitor->voice < voice)
            continue;
        *next = voice + 1;
        skua_epaddr *peer;
        skua_ep_lock(me->ep);
        if (voice % hosts == rank && !skua_connect(me->ep, &visitor->addr, &peer)) {
            mark_mortal(peer, voice);
            duet_start(peer, DUET_LETTERS, 100);
        }
        skua_ep_unlock(me->ep);
        break;
    }
}

static bool never(void *arg UNUSED)
{
    return false;
}

static void tick(int signal UNUSED)
{
}

/* Until every host has nothing pending at once, a call may still be on its way. */
static void part_from_hosts(void)
{
    for (size_t length = 1; length <= 2; length++) {
        duets_wait(0);
        for (unsigned i = 1; i < hosts; i++) {
            struct op *send = post_send(peer_at((rank + i) % hosts), numbered(length, length));
            receive_letter(peer_at((rank + hosts - i) % hosts), numbered(length, length));
            assert_ok(finish(await(send)));
        }
    }
    duets_wait(0);
}

static void keep_house(void)
{
    struct rng rng = rng_make(rank + 1);
    me->on_error = see_off;
    if (soak_time) {
        sigaction(SIGALRM, &(struct sigaction){ .sa_handler = tick }, nullptr);
        setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 700 }, { 0, 700 } }, nullptr);
    }
    for (unsigned next_visitor = MOST_VOICES; !scene->over;) {
        call_on_visitors(&next_visitor);
        for (unsigned i = 0; i < (soak_time ? 4 : 1) && parts_pending < 200; i++)
            duet_start(peer_at((rank + 1 + (unsigned)rng_below(&rng, hosts - 1)) % hosts),
                       (enum duet_kind)rng_below(&rng, DUET_KINDS), rng_size(&rng, 19));
        skua_wait(me->ep, never, nullptr,
                  soak_time ? rng_size(&rng, 20) : rng_below(&rng, 2 * MSEC));
    }
    part_from_hosts();
    duets_end();
    struct mallinfo2 heap = mallinfo2();
    printf("host %u played %zu parts, lost %u visitors, noticed each death within %.0f ms, and "
           "holds %zu KiB\n",
           rank, parts_played, me->errors, (double)slowest_notice / MSEC,
           (heap.uordblks + heap.hblkhd) / KIB);
    assert_true(me->errors > 0 && heap.uordblks + heap.hblkhd < (size_t)64 * MIB);
    leave_job();
}

static void play_the_scene(void)
{
    if (rank == hosts) {
        barrier();
        barrier();
        send_visitors();
        return;
    }
    scene->pids[rank] = getpid();
    choose_devices(rank != 2);
    join_job();
    duets_begin(rank);
    barrier();
    keep_house();
}

static void run_scene(unsigned host_count)
{
    scene = share(sizeof *scene);
    hosts = host_count;
    duets_compose();
    setenv("SKUA_SPIN_USEC", "30", true);
    expect_a_silence();
    run_ranks(hosts + 1, play_the_scene);
    printf("deaths in open, connect, eager, bulk, one-sided, close:");
    for (enum phase phase = 0; phase < PHASES; phase++) {
        printf(" %u%s", scene->deaths[phase], phase + 1 < PHASES ? "" : "\n");
        assert_true(soak_time || scene->deaths[phase] > 0);
    }
    munmap(scene, sizeof *scene);
}

TEST(thousand_kills_leave_the_survivors_talking, PROCESSES)
{
    run_scene(2);
}

/* Some ranks have shared memory as well. */
TEST(random_traffic_survives_faults, PROCESSES)
{
    const char *seconds = getenv("SOAK_SECONDS");
    soak_time = (seconds ? strtoul(seconds, nullptr, 10) : 1) * SEC;
    run_scene(3);
}
