/* Unit tests for base/. */
#include "base/clock.h"
#include "base/error.h"
#include "base/list.h"
#include "base/memfd.h"
#include "base/pool.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

/* cmocka has a fail of its own. */
#undef fail
#include "test/support/unit.h"

enum { SIZE = 2 * 4096 };

static void deadlines_saturate(void **state UNUSED)
{
    assert_int_equal(deadline_after(5, 7), 12);
    assert_int_equal(deadline_after(5, NEVER - 6), NEVER - 1);
    assert_int_equal(deadline_after(5, NEVER - 4), NEVER);
    assert_int_equal(deadline_after(5, NEVER), NEVER);
    assert_int_equal(earlier(NEVER, 3), 3);
    struct timespec time = to_timespec(3 * SEC + 4 * MSEC + 5 * USEC);
    assert_int_equal(time.tv_sec, 3);
    assert_int_equal(time.tv_nsec, 4005000);
    nsec_t coarse = clock_coarse();
    assert_true(coarse <= clock_now());
}

static void sizes_round_up(void **state UNUSED)
{
    assert_int_equal(round_up(0, 8), 0);
    assert_int_equal(round_up(1, 8), 8);
    assert_int_equal(round_up(64, 64), 64);
    assert_int_equal(round_up((size_t)UINT32_MAX + 2, 8), (size_t)UINT32_MAX + 9);
}

static void explanations_nest_and_keep_errno(void **state UNUSED)
{
    errno = ENOENT;
    explain("cannot open %s: %m", "door");
    explain("cannot enter: %s", explanation());
    assert_int_equal(errno, ENOENT);
    assert_string_equal(explanation(), "cannot enter: cannot open door: No such file or directory");
}

static void long_texts_are_cut_to_one_line(void **state UNUSED)
{
    explain("%5000d", 1);
    assert_in_range(strlen(explanation()), 100, 4999);
    capture_stderr();
    log_line("%-5000s", "100%s sure");
    const char *line = captured_stderr();
    char start[64];
    snprintf(start, sizeof start, "skua[%d]: 100%%s sure", getpid());
    assert_memory_equal(line, start, strlen(start));
    assert_ptr_equal(strchr(line, '\n'), line + strlen(line) - 1);
}

struct letter {
    char name;
    struct list link;
};

static const char *spell(struct list *list)
{
    static char word[8];
    char *end = word;
    list_each (item, list) {
        assert_ptr_equal(item->next->prev, item);
        *end++ = container_of(item, struct letter, link)->name;
    }
    *end = '\0';
    return word;
}

static void lists_keep_order_through_removals(void **state UNUSED)
{
    struct letter letters[4];
    struct list list;
    list_init(&list);
    for (int i = 0; i < 4; i++) {
        letters[i].name = "abcd"[i];
        list_append(&list, &letters[i].link);
    }
    list_remove(&letters[0].link);
    list_append(&list, &letters[0].link);
    assert_string_equal(spell(&list), "bcda");
    list_detach(&letters[2].link);
    list_remove(&letters[3].link);
    list_detach(&letters[2].link);
    assert_true(list_empty(&letters[2].link));
    assert_string_equal(spell(&list), "ba");
    list_each (item, &list)
        list_detach(item);
    assert_true(list_empty(&list));
}

static void pool_hands_out_distinct_objects_and_recycles_them(void **state UNUSED)
{
    enum { COUNT = 1000, WORDS = 3 };
    struct pool pool = { .size = WORDS * sizeof(size_t) };
    size_t *objects[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        objects[i] = pool_get(&pool);
        assert_int_equal(objects[i][1] | objects[i][2], 0);
        for (size_t word = 0; word < WORDS; word++)
            objects[i][word] = i;
    }
    for (size_t i = 0; i < COUNT; i++) {
        assert_true(objects[i][0] == i && objects[i][WORDS - 1] == i);
        pool_put(&pool, objects[i]);
    }
    for (size_t i = 0; i < COUNT; i++) {
        const size_t *object = pool_get(&pool);
        assert_ptr_equal(object, objects[object[1]]);
        objects[object[1]] = nullptr;
    }
    pool_fini(&pool);
    assert_non_null(pool_get(&pool));
    pool_fini(&pool);
}

struct channel {
    int ends[2];
    int memory;
};

static int open_channel(void **state)
{
    static struct channel channel;
    *state = &channel;
    channel.memory = memfd_make("test", SIZE);
    return channel.memory < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET, 0, channel.ends) < 0;
}

static int close_channel(void **state)
{
    struct channel *channel = *state;
    close_fd(&channel->ends[0]);
    close_fd(&channel->ends[1]);
    close_fd(&channel->memory);
    return 0;
}

static void memfd_is_shared_through_a_socket(void **state)
{
    const struct channel *channel = *state;
    char text[8], *here = memfd_map(channel->memory, SIZE);
    assert_non_null(here);
    for (size_t count = 0; count <= MEMFD_MAX_PASSED; count++) {
        int fds[MEMFD_MAX_PASSED];
        for (size_t i = 0; i < MEMFD_MAX_PASSED; i++)
            fds[i] = channel->memory;
        assert_int_equal(memfd_send(channel->ends[0], "hello", 6, fds, count), 6);
        assert_int_equal(memfd_receive(channel->ends[1], text, sizeof text, fds), 6);
        assert_string_equal(text, "hello");
        for (size_t i = 0; i < count; i++) {
            char *there = memfd_map(fds[i], SIZE);
            assert_int_equal(fcntl(fds[i], F_GETFD), FD_CLOEXEC);
            here[SIZE - 1]++;
            assert_int_equal(there[SIZE - 1], here[SIZE - 1]);
            munmap(there, SIZE);
            close_fd(&fds[i]);
        }
        for (size_t i = 0; i < MEMFD_MAX_PASSED; i++)
            assert_int_equal(fds[i], -1);
    }
    munmap(here, SIZE);
}

static void memory_that_could_vanish_is_refused(void **state)
{
    const struct channel *channel = *state;
    assert_int_equal(ftruncate(channel->memory, 0), -1);
    assert_null(memfd_map(channel->memory, SIZE + 1));
    assert_int_equal(errno, EPROTO);
    assert_null(memfd_map(channel->ends[0], 1));
    int unsealed = memfd_create("test", MFD_ALLOW_SEALING);
    assert_int_equal(ftruncate(unsealed, SIZE), 0);
    assert_null(memfd_map(unsealed, SIZE));
    close_fd(&unsealed);
    assert_int_equal(errno, EPROTO);
}

static void passing_neither_blocks_nor_raises_sigpipe(void **state)
{
    struct channel *channel = *state;
    int fds[MEMFD_MAX_PASSED];
    assert_int_equal(memfd_receive(channel->ends[1], &(char){}, 1, fds), -1);
    assert_int_equal(errno, EAGAIN);
    while (memfd_send(channel->ends[0], "x", 1, nullptr, 0) == 1)
        continue;
    assert_int_equal(errno, EAGAIN);
    close_fd(&channel->ends[1]);
    assert_int_equal(memfd_send(channel->ends[0], "x", 1, nullptr, 0), -1);
}

/* There is room for one of the two descriptors, which must not be left open. */
static void running_out_of_descriptors_leaks_none(void **state)
{
    const struct channel *channel = *state;
    int fds[MEMFD_MAX_PASSED] = { channel->memory, channel->memory };
    assert_int_equal(memfd_send(channel->ends[0], "x", 1, fds, 2), 1);
    int lowest_free = dup(channel->memory);
    close(lowest_free);
    struct rlimit usual;
    getrlimit(RLIMIT_NOFILE, &usual);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){ (rlim_t)lowest_free + 1, usual.rlim_max });
    ssize_t received = memfd_receive(channel->ends[1], &(char){}, 1, fds);
    int error = errno;
    setrlimit(RLIMIT_NOFILE, &usual);
    assert_int_equal(received, -1);
    assert_int_equal(error, EMFILE);
    assert_int_equal(fcntl(lowest_free, F_GETFD), -1);
}

#define channel_test(test) cmocka_unit_test_setup_teardown(test, open_channel, close_channel)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(deadlines_saturate),
        cmocka_unit_test(sizes_round_up),
        cmocka_unit_test(explanations_nest_and_keep_errno),
        cmocka_unit_test(long_texts_are_cut_to_one_line),
        cmocka_unit_test(lists_keep_order_through_removals),
        cmocka_unit_test(pool_hands_out_distinct_objects_and_recycles_them),
        channel_test(memfd_is_shared_through_a_socket),
        channel_test(memory_that_could_vanish_is_refused),
        channel_test(passing_neither_blocks_nor_raises_sigpipe),
        channel_test(running_out_of_descriptors_leaks_none),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr) != 0;
}
