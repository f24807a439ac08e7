/* The job API with no launcher, and with one that is broken. */
#include "test/tools/unit.h"
#include <skua_job.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

static int clear_environment(void **state UNUSED)
{
    return clearenv();
}

static void alone_is_a_job_of_one(void **state UNUSED)
{
    skua_job *job;
    skua_epaddr *peer;
    assert_ok(skua_job_join(nullptr, &job));
    assert_int_equal(skua_job_rank(job), 0);
    assert_int_equal(skua_job_size(job), 1);
    assert_ok(skua_job_peer(job, 0, &peer));
    assert_int_equal(skua_epaddr_epid(peer), skua_ep_epid(skua_job_ep(job)));
    assert_refused(skua_job_peer(job, 1, &peer), SKUA_ERR_ARGUMENT, "no rank 1");
    assert_refused(skua_job_peer(job, -1, &peer), SKUA_ERR_ARGUMENT, "no rank -1");
    assert_ok(skua_job_barrier(job));
    assert_ok(skua_job_leave(job));
}

static void options_reach_the_endpoint(void **state UNUSED)
{
    skua_job *job;
    skua_ep_opts opts = { .devices = "pigeon" };
    assert_refused(skua_job_join(&opts, &job), SKUA_ERR_ARGUMENT, "opts.size");
    opts.size = sizeof opts;
    assert_refused(skua_job_join(&opts, &job), SKUA_ERR_ARGUMENT, "pigeon");
    assert_null(job);
}

static void options_may_come_from_an_older_header(void **state UNUSED)
{
    skua_job *job;
    const skua_ep_opts opts = { offsetof(skua_ep_opts, describe_tag), .devices = "self" };
    assert_ok(skua_job_join(&opts, &job));
    assert_ok(skua_job_leave(job));
}

static void a_bad_environment_is_named(void **state UNUSED)
{
    skua_job *job;
    setenv("PMI_FD", "three", 1);
    assert_refused(skua_job_join(nullptr, &job), SKUA_ERR_ARGUMENT, "PMI_FD is 'three'");
    setenv("PMI_FD", "999", 1);
    assert_refused(skua_job_join(nullptr, &job), SKUA_ERR_ARGUMENT, "PMI_SIZE");
    setenv("PMI_SIZE", "2", 1);
    setenv("PMI_RANK", "2", 1);
    assert_refused(skua_job_join(nullptr, &job), SKUA_ERR_ARGUMENT, "PMI_RANK is '2'");
    setenv("PMI_RANK", "1", 1);
    assert_refused(skua_job_join(nullptr, &job), SKUA_ERR_SYSTEM, "Bad file descriptor");
}

static void tasks_that_cannot_meet_do_not_run_apart(void **state UNUSED)
{
    skua_job *job;
    setenv("SLURM_STEP_NUM_TASKS", "4", 1);
    assert_refused(skua_job_join(nullptr, &job), SKUA_ERR_ARGUMENT, "--mpi=pmix");
    setenv("SLURM_PTY_PORT", "1", 1);
    assert_ok(skua_job_join(nullptr, &job));
    assert_ok(skua_job_leave(job));
}

/* Joins as rank 0 of 2, under a launcher that gives these answers and then falls silent. */
static skua_err join_with(const char *answers, skua_job **job)
{
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    assert_int_equal(write(ends[1], answers, strlen(answers)), strlen(answers));
    shutdown(ends[1], SHUT_WR);
    char number[16];
    snprintf(number, sizeof number, "%d", ends[0]);
    setenv("PMI_FD", number, 1);
    setenv("PMI_SIZE", "2", 1);
    setenv("PMI_RANK", "0", 1);
    return skua_job_join(&(skua_ep_opts){ .size = sizeof(skua_ep_opts), .one_host = true }, job);
}

static void a_launcher_that_fails_is_an_error(void **state UNUSED)
{
    skua_job *job;
    assert_refused(join_with("", &job), SKUA_ERR_CLOSED, "PMI connection");
    assert_refused(join_with("cmd=hello\n", &job), SKUA_ERR_PROTOCOL, "'hello'");
    assert_refused(join_with("cmd=response_to_init rc=-1 msg=full\n", &job), SKUA_ERR_UNREACHABLE,
                   "full");

    assert_ok(join_with("cmd=response_to_init rc=0\ncmd=my_kvsname kvsname=k\n"
                        "cmd=get_result rc=1\ncmd=put_result rc=0\ncmd=barrier_out\n"
                        "cmd=get_result rc=0 value=abcd\ncmd=get_result rc=1\n",
                        &job));
    skua_epaddr *peer;
    assert_refused(skua_job_peer(job, 1, &peer), SKUA_ERR_PROTOCOL, "malformed address");
    assert_refused(skua_job_peer(job, 1, &peer), SKUA_ERR_UNREACHABLE, "address of rank 1");
    assert_int_equal(skua_job_barrier(job), SKUA_ERR_CLOSED);
    assert_int_equal(skua_job_leave(job), SKUA_ERR_CLOSED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(alone_is_a_job_of_one, clear_environment),
        cmocka_unit_test_setup(options_reach_the_endpoint, clear_environment),
        cmocka_unit_test_setup(options_may_come_from_an_older_header, clear_environment),
        cmocka_unit_test_setup(a_bad_environment_is_named, clear_environment),
        cmocka_unit_test_setup(tasks_that_cannot_meet_do_not_run_apart, clear_environment),
        cmocka_unit_test_setup(a_launcher_that_fails_is_an_error, clear_environment),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
