#include "test/support/unit.h"

#include <sys/mman.h>
#include <unistd.h>

static int real_stderr;

void capture_stderr(void)
{
    int file = memfd_create("stderr", 0);
    real_stderr = dup(STDERR_FILENO);
    assert_int_equal(dup2(file, STDERR_FILENO), STDERR_FILENO);
    close(file);
}

const char *captured_stderr(void)
{
    static char text[16384];
    ssize_t length = pread(STDERR_FILENO, text, sizeof text - 1, 0);
    dup2(real_stderr, STDERR_FILENO);
    close(real_stderr);
    assert_true(length >= 0);
    text[length] = '\0';
    return text;
}
