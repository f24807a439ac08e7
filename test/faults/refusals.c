/* One story, told again and again, with its first allocation or system call failing, then its
 * second, and so on. Each step must work or fail openly, and nothing may be left behind. */
#include "test/messaging/letter.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* ---- Failing the nth ---- */

static _Atomic enum { NOTHING, ALLOCATIONS, SYSTEM_CALLS } failing;
static _Atomic long countdown, blocks_held;

static bool fails_now(unsigned kind)
{
    return failing == kind && --countdown == 0;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
void *__libc_memalign(size_t alignment, size_t size);
void __libc_free(void *block);
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static bool is_refused(void)
{
    if (!fails_now(ALLOCATIONS))
        return false;
    errno = ENOMEM;
    return true;
}

static void *counted(void *block)
{
    blocks_held += block != nullptr;
    return block;
}

#define INTERPOSED __attribute__((used, noinline))

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
INTERPOSED void *malloc(size_t size)
{
    return is_refused() ? nullptr : counted(__libc_malloc(size));
}

INTERPOSED void *calloc(size_t count, size_t size)
{
    return is_refused() ? nullptr : counted(__libc_calloc(count, size));
}

INTERPOSED void *aligned_alloc(size_t alignment, size_t size)
{
    return is_refused() ? nullptr : counted(__libc_memalign(alignment, size));
}

INTERPOSED void *realloc(void *block, size_t size)
{
    if (is_refused())
        return nullptr;
    return block ? __libc_realloc(block, size) : counted(__libc_realloc(block, size));
}

INTERPOSED void free(void *block)
{
    blocks_held -= block != nullptr;
    __libc_free(block);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

static _Atomic int notices = -1;
static _Atomic int last_refused;

/* The filter is not on this thread, which answers for the others. */
static void *judge_system_calls(void *arg)
{
    while (notices < 0)
        sched_yield();
    for (;;) {
        struct seccomp_notif call = {};
        if (ioctl(notices, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0)
            continue;
        struct seccomp_notif_resp answer = { call.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE };
        if (fails_now(SYSTEM_CALLS)) {
            answer = (struct seccomp_notif_resp){ call.id, .error = -ENOMEM };
            last_refused = call.data.nr;
        }
        ioctl(notices, SECCOMP_IOCTL_NOTIF_SEND, &answer);
    }
    return arg;
}

/* All but those that cannot run out of anything, and those that only wait or tell the time. */
static void intercept_system_calls(void)
{
    static const unsigned sure[] = {
        SYS_close,
        SYS_munmap,
        SYS_shutdown,
        SYS_exit,
        SYS_exit_group,
        SYS_futex,
        SYS_sched_yield,
        SYS_rt_sigprocmask,
        SYS_rt_sigaction,
        SYS_getpid,
        SYS_geteuid,
        SYS_getrusage,
        SYS_rseq,
        SYS_madvise,
        SYS_set_robust_list,
        SYS_write,
        SYS_clock_gettime,
        SYS_epoll_pwait,
        SYS_timerfd_settime,
        SYS_clock_nanosleep,
        SYS_tgkill,
        SYS_gettid,
        SYS_rt_sigreturn,
        SYS_brk, /* It has no error to return; failed allocations have their own test. */
#ifdef SYS_epoll_wait
        SYS_epoll_wait,
#endif
    };
    struct sock_filter steps[COUNT_OF(sure) + 3] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        [COUNT_OF(sure) + 1] = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    for (size_t i = 0; i < COUNT_OF(sure); i++)
        steps[1 + i] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, sure[i],
                                                    (uint8_t)(COUNT_OF(sure) - i), 0);
    pthread_detach(thread_start(judge_system_calls, nullptr));
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    notices = (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER,
                           &(struct sock_fprog){ COUNT_OF(steps), steps });
    if (notices < 0)
        skip_because("this kernel cannot hand system calls to a supervisor");
}

/* ---- The story ---- */

enum { LONG = 300000, STEPS = 12 };

static unsigned char source[LONG], sink[STEPS][LONG];

static struct story {
    skua_ep *a, *b;
    skua_epaddr *to_b;
    _Atomic bool troubled, over;
    _Atomic unsigned started, ended;
    struct step {
        skua_req req;
        const unsigned char *arrives;
        size_t length;
    } steps[2 * STEPS];
    unsigned step_count;
} story;

static void on_error(void *context UNUSED, skua_epaddr *peer UNUSED, skua_err err UNUSED)
{
    assert_true(skua_last_error()[0]);
    story.troubled |= !story.over;
}

static bool went_well(skua_err err)
{
    assert_true(!err || skua_last_error()[0]);
    story.troubled |= err != SKUA_OK;
    return !err;
}

static void step_done(skua_req *req)
{
    const struct step *step = container_of(req, struct step, req);
    story.troubled |= req->status.error != SKUA_OK;
    if (!req->status.error && step->arrives)
        assert_true(memcmp(step->arrives, source, step->length) == 0);
    story.ended++;
}

static skua_req *next_step(const unsigned char *arrives, size_t length)
{
    struct step *step = &story.steps[story.step_count++];
    step->arrives = arrives;
    step->length = length;
    return &step->req;
}

static void start(skua_err err)
{
    story.started += went_well(err);
}

static bool is_over(void *arg UNUSED)
{
    return story.over;
}

static bool has_caught_up(void *arg UNUSED)
{
    return story.troubled || story.ended == story.started;
}

/* What ends at b wakes no sleeper at a, so that one looks again now and then. */
static void catch_up(void)
{
    while (skua_wait(story.a, has_caught_up, nullptr, MSEC))
        continue;
}

static HANDLER(on_message)
{
    assert_true(length == SKUA_AM_MAX_PAYLOAD && memcmp(payload, source, length) == 0);
    story.ended++;
}

static void tell_of_messages(void)
{
    static const size_t lengths[] = { 8, 5000, LONG };
    for (size_t i = 0; i < COUNT_OF(lengths); i++)
        start(skua_mq_isend(
            &(skua_send){ story.to_b, tag_of(i), source, lengths[i], .done = step_done },
            next_step(nullptr, 0)));
    start(skua_am_request(
        story.to_b, &(skua_am){ 1, SKUA_AM_NO_COPY, .payload = source, SKUA_AM_MAX_PAYLOAD }));
    for (size_t i = COUNT_OF(lengths); i-- > 0 && !story.troubled;) {
        memset(sink[i], 0, lengths[i]);
        start(skua_mq_irecv(
            story.b, &(skua_recv){ exactly(nullptr, tag_of(i)), sink[i], LONG, .done = step_done },
            next_step(sink[i], lengths[i])));
        catch_up();
    }
}

static void tell_of_memory(bool allocated)
{
    skua_mem *mem;
    unsigned char *got = memset(sink[4 + allocated], 0, LONG);
    if (!went_well(allocated
                       ? skua_mem_alloc(story.b, LONG, nullptr, &mem)
                       : skua_mem_register(story.b, memset(sink[6], 0, LONG), LONG, nullptr, &mem)))
        return;
    const skua_remote at = { story.to_b, skua_mem_key(mem), 0 };
    start(skua_iput(&(skua_rma){ at, source, LONG, .done = step_done }, next_step(nullptr, 0)));
    catch_up();
    if (!story.troubled)
        start(skua_iget(&(skua_rma){ at, got, LONG, .done = step_done }, next_step(got, LONG)));
    catch_up();
    skua_mem_free(mem);
}

static pthread_barrier_t cue;

/* One thread for all the tellings, since the failures would fall on making it too. */
static void *wait_at_b(void *arg)
{
    for (;;) {
        pthread_barrier_wait(&cue);
        assert_ok(skua_wait(story.b, is_over, nullptr, SKUA_FOREVER));
        pthread_barrier_wait(&cue);
    }
    return arg;
}

static void tell_story(void)
{
    const skua_ep_opts opts = { sizeof opts, row->transport, .on_error = on_error };
    story = (struct story){};
    skua_addr addr;
    if (went_well(skua_ep_open(&opts, &story.a)) && went_well(skua_ep_open(&opts, &story.b))) {
        skua_am_register(story.b, 1, on_message, nullptr);
        skua_ep_address(story.b, &addr);
        pthread_barrier_wait(&cue);
        if (went_well(skua_connect(story.a, &addr, &story.to_b)))
            tell_of_messages();
        for (unsigned allocated = 0; allocated < 2 && !story.troubled; allocated++)
            tell_of_memory(allocated);
        story.over = true;
        skua_ep_wake(story.b);
        pthread_barrier_wait(&cue);
    }
    if (story.b)
        skua_ep_close(story.b, 0);
    if (story.a)
        skua_ep_close(story.a, 0);
    /* Only the active message can be lost with its connection, and end nowhere. */
    assert_in_range(story.started - story.ended, 0, story.troubled);
}

static void fail_each_in_turn(unsigned kind)
{
    pattern_fill(source, sizeof source, 1);
    setenv("SKUA_SPIN_USEC", "0", true);
    pthread_barrier_init(&cue, nullptr, 2);
    pthread_detach(thread_start(wait_at_b, nullptr));
    /* The C library keeps what it makes for each thread and library that it has seen. */
    for (int i = 0; i < 3; i++)
        tell_story();
    assert_false(story.troubled);
    size_t descriptors = count_descriptors(), mappings = count_shared_mappings();
    long blocks = blocks_held, turn = 0, troubles = 0;
    for (countdown = 0; countdown <= 0; troubles += story.troubled) {
        countdown = ++turn;
        failing = kind;
        tell_story();
        failing = NOTHING;
        if (blocks_held > blocks || count_descriptors() != descriptors ||
            count_shared_mappings() != mappings)
            fail_msg("a leak when number %ld failed (system call %d)", turn, last_refused);
    }
    print_message("%ld failed in turn, and %ld of them were errors\n", turn - 1, troubles);
    assert_true(troubles > 10);
}

TEST(each_allocation_may_fail, PEERS)
{
    fail_each_in_turn(ALLOCATIONS);
}

TEST(each_system_call_may_fail, PEERS)
{
    intercept_system_calls();
    fail_each_in_turn(SYSTEM_CALLS);
    fflush(stdout);
    _exit(0);
}
