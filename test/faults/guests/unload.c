/* Usage: unload LIBSKUA
 * Loads the library, uses it and unloads it: many times in good order, and then with an endpoint
 * whose threads still run. */
#include "test/support/unit.h"
#include <dlfcn.h>
#include <skua.h>
#include <sys/wait.h>
#include <unistd.h>

#define CALL(library, name) ((typeof(&(name)))dlsym(library, #name))

static const char *path;

static skua_ep *open_with_threads(void *library)
{
    skua_ep *ep;
    skua_mem *mem;
    assert_non_null(library);
    assert_int_equal(CALL(library, skua_ep_open)(nullptr, &ep), SKUA_OK);
    assert_int_equal(CALL(library, skua_mem_alloc)(ep, 8, nullptr, &mem), SKUA_OK);
    return ep;
}

static int lowest_free_descriptor(void)
{
    int fd = dup(STDERR_FILENO);
    close(fd);
    return fd;
}

/* A fork handler that outlived its library would crash here. */
static void expect_fork_to_work(void)
{
    pid_t child = fork();
    if (!child)
        _exit(0);
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static void library_comes_and_goes(void **state)
{
    (void)state;
    int fd = lowest_free_descriptor();
    for (int round = 0; round < 20; round++) {
        void *library = dlopen(path, RTLD_NOW);
        skua_ep *ep = open_with_threads(library);
        assert_int_equal(CALL(library, skua_ep_close)(ep, SKUA_FOREVER), SKUA_OK);
        assert_int_equal(dlclose(library), 0);
        expect_fork_to_work();
        assert_int_equal(lowest_free_descriptor(), fd);
    }
}

static void open_endpoint_survives_dlclose(void **state)
{
    (void)state;
    void *library = dlopen(path, RTLD_NOW);
    skua_ep *ep = open_with_threads(library);
    assert_int_equal(dlclose(library), 0);
    usleep(50000);
    expect_fork_to_work();
    library = dlopen(path, RTLD_NOW);
    assert_int_equal(CALL(library, skua_ep_close)(ep, SKUA_FOREVER), SKUA_OK);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(library_comes_and_goes),
                                        cmocka_unit_test(open_endpoint_survives_dlclose) };
    path = argv[argc - 1];
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
