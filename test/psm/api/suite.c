/* Usage: psm-api [PATTERN [TEST-TO-LEAVE-OUT...]] */
#include "test/psm/api/suite.h"

#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_TESTS = 128, PATIENCE_SECONDS = 60, TAG_HELLO = 0x4e110 };

struct side a, b;
psm2_epaddr_t a_to_b;
psm2_uuid_t job_key;
unsigned char *out, *in;
struct noted noted;

static struct CMUnitTest tests[MAX_TESTS];
static void (*bodies[MAX_TESTS])(void);
static size_t test_count;

void start_library(void)
{
    ok(psm2_init(&(int){ PSM2_VERNO_MAJOR }, &(int){ PSM2_VERNO_MINOR }));
}

struct side open_side(void)
{
    struct side side;
    ok(psm2_ep_open(job_key, nullptr, &side.ep, &side.epid));
    ok(psm2_mq_init(side.ep, PSM2_MQ_ORDERMASK_ALL, nullptr, 0, &side.mq));
    return side;
}

psm2_epaddr_t connect_to(struct side from, psm2_epid_t epid)
{
    psm2_error_t error;
    psm2_epaddr_t epaddr;
    ok(psm2_ep_connect(from.ep, 1, &epid, nullptr, &error, &epaddr, 0));
    ok(error);
    return epaddr;
}

void poll_both(void)
{
    if (a.ep)
        psm2_poll(a.ep);
    if (b.ep)
        psm2_poll(b.ep);
}

psm2_mq_status2_t complete(psm2_mq_req_t req)
{
    psm2_mq_status2_t status;
    psm2_error_t error;
    while ((error = psm2_mq_test2(&req, &status)) == PSM2_MQ_INCOMPLETE)
        poll_both();
    ok(error);
    assert_null(req);
    return status;
}

psm2_mq_req_t start_send(struct side from, psm2_epaddr_t to, uint64_t tag, uint32_t length)
{
    psm2_mq_req_t req;
    ok(psm2_mq_isend(from.mq, to, 0, tag, out, length, (void *)tag, &req));
    return req;
}

psm2_mq_req_t start_receive(struct side side, uint64_t tag, uint32_t length)
{
    psm2_mq_req_t req;
    memset(in, 0, length);
    ok(psm2_mq_irecv(side.mq, tag, UINT64_MAX, 0, in, length, (void *)tag, &req));
    return req;
}

void transfer(uint32_t length)
{
    psm2_mq_req_t send = start_send(a, a_to_b, 77, length);
    assert_int_equal(complete(start_receive(b, 77, length)).nbytes, length);
    ok(complete(send).error_code);
    assert_int_equal(pattern_span(in, length, 1), length);
}

psm2_error_t note_error(psm2_ep_t ep, psm2_error_t error, const char *cause,
                        psm2_error_token_t token UNUSED)
{
    noted.count++;
    noted.ep = ep;
    snprintf(noted.cause, sizeof noted.cause, "%s", cause);
    return error;
}

/* A failed assertion in the child must end it, and not go on to the next test. */
static pid_t fork_child(void)
{
    fflush(nullptr);
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        setenv("CMOCKA_TEST_ABORT", "1", 1);
        static const int fatal[] = { SIGFPE, SIGILL, SIGSEGV, SIGBUS, SIGSYS };
        for (size_t i = 0; i < COUNT_OF(fatal); i++)
            signal(fatal[i], SIG_DFL);
        alarm(PATIENCE_SECONDS);
    }
    return child;
}

int exit_status_of(pid_t child)
{
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

pid_t spawn_peer(void (*body)(void), psm2_epaddr_t *peer)
{
    int ends[2];
    psm2_epid_t epid;
    ok(pipe(ends));
    pid_t child = fork_child();
    if (child == 0) {
        a.ep = nullptr;
        b = open_side();
        assert_int_equal(write(ends[1], &b.epid, sizeof epid), sizeof epid);
        complete(start_receive(b, TAG_HELLO, 0));
        body();
        _exit(EXIT_SUCCESS);
    }
    assert_int_equal(read(ends[0], &epid, sizeof epid), sizeof epid);
    close(ends[0]);
    close(ends[1]);
    *peer = connect_to(a, epid);
    ok(psm2_mq_send(a.mq, *peer, PSM2_MQ_FLAG_SENDSYNC, TAG_HELLO, nullptr, 0));
    return child;
}

static void run_in_child(void **body)
{
    pid_t child = fork_child();
    if (child == 0) {
        start_library();
        psm2_uuid_generate(job_key);
        a = open_side();
        b = open_side();
        a_to_b = connect_to(a, b.epid);
        (**(void (**)(void))*body)();
        ok(psm2_finalize());
        exit(EXIT_SUCCESS);
    }
    int status = exit_status_of(child);
    if (status == SKIPPED)
        skip();
    assert_int_equal(status, EXIT_SUCCESS);
}

void add_test(const char *name, void (*run)(void))
{
    if (test_count == MAX_TESTS)
        abort();
    bodies[test_count] = run;
    tests[test_count] =
        (struct CMUnitTest){ name, run_in_child, nullptr, nullptr, &bodies[test_count] };
    test_count++;
}

static void leave_out(const char *name)
{
    size_t i = 0;
    while (i < test_count && strcmp(tests[i].name, name) != 0)
        i++;
    assert_true(i < test_count);
    tests[i] = tests[--test_count];
}

int main(int argc, char **argv)
{
    static unsigned char buffers[2][LARGE];
    out = buffers[0];
    in = buffers[1];
    pattern_fill(out, LARGE, 1);
    setenv("PSM_DEVICES", "self,shm", 1);
    setenv("PSM2_DEVICES", "self,shm", 1);
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    for (int i = 2; i < argc; i++)
        leave_out(argv[i]);
    return _cmocka_run_group_tests("psm", tests, test_count, nullptr, nullptr);
}
