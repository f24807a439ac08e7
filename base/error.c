#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { LINE_SIZE = 512 };

static thread_local char last_explanation[LINE_SIZE];

void explain(const char *format, ...)
{
    int saved_errno = errno;
    char text[LINE_SIZE];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    memcpy(last_explanation, text, strlen(text) + 1);
    errno = saved_errno;
}

const char *explanation(void)
{
    return last_explanation;
}

void log_line(const char *format, ...)
{
    char text[LINE_SIZE];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);

    /* One write, so that the lines of several ranks do not mix. */
    char line[LINE_SIZE + 32];
    int length = snprintf(line, sizeof line, "skua[%d]: %s\n", getpid(), text);
    syscall(SYS_write, STDERR_FILENO, line, length);
}
