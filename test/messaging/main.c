/* Usage: messaging [ROWS [TESTS]], both shell patterns. */
#include "test/messaging/suite.h"

#include <dirent.h>
#include <execinfo.h>
#include <fnmatch.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static const struct row rows[] = {
    { "self", "self", "auto", ONCE },
    { "shm", "shm", "auto", PEERS | PROCESSES | MAILBOX | INSTANT | ATTACH | LANES },
    { "shm-stream", "shm", "stream", PEERS | PROCESSES | MAILBOX | INSTANT },
    { "shm-direct", "shm", "direct", PEERS | PROCESSES | MAILBOX | INSTANT | ATTACH },
    { "udp", "udp", "auto", PEERS | PROCESSES | MAILBOX },
    { "verbs", "verbs", "auto", PEERS | PROCESSES | MAILBOX | MUTE | EMULATED },
    { "rough", "rough", "auto", PEERS },
    { "rough-stream", "rough", "stream", PEERS },
    { "rough-direct", "rough", "direct", PEERS | WHIMS },
};

enum { MAX_TESTS = 256, PATIENCE_SECONDS = 60 };

const struct row *row;
static const struct test *tests[MAX_TESTS];
static size_t test_count;

void suite_add(const struct test *test)
{
    assert_true(test_count < MAX_TESTS);
    tests[test_count++] = test;
}

void expect_a_silence(void)
{
    if (row->offers & MUTE)
        setenv("SKUA_NET_TIMEOUT", "2", true);
}

void skip_because(const char *reason)
{
    dprintf(STDOUT_FILENO, "[  SKIPPED ] %s\n", reason);
    _exit(SKIPPED);
}

size_t count_descriptors(void)
{
    DIR *directory = opendir("/proc/self/fd");
    assert_non_null(directory);
    size_t count = 0;
    while (readdir(directory))
        count++;
    closedir(directory);
    return count;
}

size_t count_shared_mappings(void)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    assert_non_null(maps);
    size_t count = 0;
    for (char mode[5]; fscanf(maps, "%*s %4s %*[^\n]", mode) == 1;)
        count += mode[3] == 's';
    fclose(maps);
    return count;
}

static void show_where_stuck(int signal)
{
    void *frames[32];
    backtrace_symbols_fd(frames, backtrace(frames, COUNT_OF(frames)), STDERR_FILENO);
    raise(signal);
}

void run_checking_for_leaks(void (*body)(void))
{
    size_t descriptors = count_descriptors(), mappings = count_shared_mappings();
    body();
    close_all_nodes();
    assert_int_equal(count_descriptors(), descriptors);
    assert_int_equal(count_shared_mappings(), mappings);
}

/* nullptr if the row cannot run here. test/verbs sets up ports that lead nowhere else. */
static const char *network_of(const struct row *chosen)
{
    return strcmp(chosen->transport, "verbs") == 0 ? getenv("TEST_RDMA_PORTS") : "lo";
}

static void prepare_process(void)
{
    static const int faults[] = { SIGFPE, SIGILL, SIGSEGV, SIGBUS, SIGSYS };
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        signal(faults[i], SIG_DFL);
    struct sigaction stuck = { .sa_handler = show_where_stuck, .sa_flags = (int)SA_RESETHAND };
    sigaction(SIGALRM, &stuck, nullptr);
    const char *patience = getenv("TEST_PATIENCE");
    alarm(patience ? (unsigned)strtoul(patience, nullptr, 10) : PATIENCE_SECONDS);
    setenv("CMOCKA_TEST_ABORT", "1", true);
    setenv("SKUA_BULK", row->bulk, true);
    setenv("SKUA_NET", network_of(row), true);
    unsetenv("SKUA_DEVICES");
    unsetenv("SKUA_STATS");
}

static void run_isolated(void **state)
{
    fflush(nullptr);
    pid_t child = fork();
    if (child == 0) {
        const struct test *test = *state;
        prepare_process();
        run_checking_for_leaks(test->run);
        exit(0);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    if (WIFSIGNALED(status))
        fail_msg("%s on %s, with TEST_SEED=%u", strsignal(WTERMSIG(status)), row->name,
                 test_seed());
    if (WEXITSTATUS(status) == SKIPPED)
        skip();
    assert_int_equal(WEXITSTATUS(status), 0);
}

static size_t choose_tests(const char *pattern, struct CMUnitTest *chosen)
{
    static char names[MAX_TESTS][128];
    size_t count = 0;
    for (size_t i = 0; i < test_count; i++) {
        if (tests[i]->needs & ~row->offers || fnmatch(pattern, tests[i]->name, 0) != 0)
            continue;
        snprintf(names[i], sizeof names[i], "%s %s", row->name, tests[i]->name);
        chosen[count++] = (struct CMUnitTest){ .name = names[i],
                                               .test_func = run_isolated,
                                               .initial_state = (void *)tests[i] };
    }
    return count;
}

int main(int argc, char **argv)
{
    size_t ran = 0;
    int failed = 0;
    for (row = rows; row < rows + COUNT_OF(rows); row++) {
        if (!network_of(row) || (argc > 1 && fnmatch(argv[1], row->name, 0) != 0))
            continue;
        static struct CMUnitTest chosen[MAX_TESTS];
        size_t count = choose_tests(argc > 2 ? argv[2] : "*", chosen);
        if (count)
            failed += _cmocka_run_group_tests(row->name, chosen, count, nullptr, nullptr);
        ran += count;
    }
    if (failed || !ran)
        print_error("%d of %zu tests failed\n", failed, ran);
    return failed || !ran;
}
