#include "mpspawn/output.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* More than this without a newline goes out in pieces. */
enum { LONGEST_LINE = MIB };

static bool is_one_file(int a, int b)
{
    struct stat first, second;
    return fstat(a, &first) == 0 && fstat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

void output_open(struct output *output)
{
    output->sinks[0] = (struct sink){ .fd = STDOUT_FILENO, .terminal = isatty(STDOUT_FILENO) };
    output->sinks[1] = (struct sink){ .fd = STDERR_FILENO, .terminal = isatty(STDERR_FILENO) };
    output->out = &output->sinks[0];
    output->err = &output->sinks[!is_one_file(STDOUT_FILENO, STDERR_FILENO)];
}

void output_close(struct output *output)
{
    for (size_t i = 0; i < COUNT_OF(output->sinks); i++)
        queue_free(&output->sinks[i].queue);
}

size_t output_backlog(const struct output *output)
{
    return output->sinks[0].queue.length + output->sinks[1].queue.length;
}

/* The descriptor is shared with others, so it cannot be made non-blocking. A pipe that polls as
 * writable takes PIPE_BUF bytes, and in one piece. */
void sink_write(struct sink *sink)
{
    struct queue *queue = &sink->queue;
    while (queue->length && poll(&(struct pollfd){ .fd = sink->fd, .events = POLLOUT }, 1, 0) > 0) {
        size_t length = min_size(queue->length, PIPE_BUF);
        const char *end = length < queue->length ? memrchr(queue->head, '\n', length) : nullptr;
        ssize_t written =
            write(sink->fd, queue->head, end ? (size_t)(end + 1 - queue->head) : length);
        if (written < 0 && errno == EAGAIN)
            return;
        if (written < 0)
            sink->error = errno;
        queue_drop(queue, written < 0 ? queue->length : (size_t)written);
    }
}

/* The bytes are one line, or a piece of one. */
static void emit(const struct stream *stream, const char *data, size_t length)
{
    struct sink *sink = stream->sink;
    if (!length || sink->error)
        return;
    if (sink->open_line && sink->open_line != stream)
        queue_add(&sink->queue, "\n", 1);
    if (stream->label && sink->open_line != stream)
        queue_add(&sink->queue, stream->label, strlen(stream->label));
    queue_add(&sink->queue, data, length);
    sink->open_line = data[length - 1] == '\n' ? nullptr : stream;
}

void output_note(struct output *output, const char *format, ...)
{
    char text[2 * KIB];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    char *line = format_text("%s: %s\n", program_invocation_short_name, text);
    emit(&(struct stream){ .sink = output->err }, line, strlen(line));
    free(line);
}

void stream_flush(struct stream *stream)
{
    struct queue *line = &stream->unfinished;
    size_t length = line->length;
    if (length && stream->stats)
        length = stats_take(stream->stats, stream->rank, line->head, length);
    emit(stream, line->head, length);
    queue_drop(line, line->length);
    stream->waited = false;
}

void stream_show_prompt(struct stream *stream)
{
    if (stream->waited && stream->sink->terminal)
        stream_flush(stream);
    stream->waited = stream->unfinished.length;
}

void stream_add(struct stream *stream, const char *data, size_t length)
{
    while (length) {
        const char *end = memchr(data, '\n', length);
        size_t taken = end ? (size_t)(end + 1 - data) : length;
        queue_add(&stream->unfinished, data, taken);
        if (end || stream->unfinished.length > LONGEST_LINE)
            stream_flush(stream);
        data += taken;
        length -= taken;
    }
}

void stream_close(struct stream *stream)
{
    stream_flush(stream);
    queue_free(&stream->unfinished);
    free(stream->label);
    stream->label = nullptr;
}
