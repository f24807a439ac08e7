#include "job/pmi_wire.h"

#include "base/error.h"
#include "base/words.h"
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

static skua_err socket_failure(ssize_t result)
{
    if (result == 0 || errno == EPIPE || errno == ECONNRESET)
        return fail(SKUA_ERR_CLOSED, "the PMI connection was closed");
    return fail(SKUA_ERR_SYSTEM, "cannot use the PMI connection: %m");
}

/* Words end at a space, unless a backslash escapes it. */
static void split_words(struct pmi_line *line, const char *text, size_t length)
{
    memcpy(line->words, text, length);
    line->words[length] = '\0';
    line->size = length + 1;
    for (size_t i = 0; i < length; i++) {
        if (text[i] == '\\')
            i++;
        else if (text[i] == ' ')
            line->words[i] = '\0';
    }
}

skua_err pmi_receive(struct pmi_stream *stream, struct pmi_line *line)
{
    const char *end;
    while (!(end = memchr(stream->input, '\n', stream->held))) {
        size_t room = sizeof stream->input - stream->held;
        if (room == 0)
            return fail(SKUA_ERR_PROTOCOL, "a PMI line is longer than %d bytes", PMI_LINE_SIZE);
        ssize_t got = recv(stream->fd, stream->input + stream->held, room, MSG_DONTWAIT);
        if (got < 0 && errno == EAGAIN)
            return SKUA_AGAIN;
        if (got <= 0)
            return socket_failure(got);
        stream->held += (size_t)got;
    }
    size_t length = (size_t)(end - stream->input);
    split_words(line, stream->input, length);
    stream->held -= length + 1;
    memmove(stream->input, end + 1, stream->held);
    return SKUA_OK;
}

bool pmi_holds_line(const struct pmi_stream *stream)
{
    return memchr(stream->input, '\n', stream->held);
}

skua_err pmi_send(struct pmi_stream *stream, const char *format, ...)
{
    char text[PMI_LINE_SIZE];
    va_list args;
    va_start(args, format);
    int length = vsnprintf(text, sizeof text, format, args);
    va_end(args);
    if (length < 0 || length >= PMI_LINE_SIZE)
        return fail(SKUA_ERR_ARGUMENT, "a PMI line would be longer than %d bytes", PMI_LINE_SIZE);
    text[length++] = '\n';

    /* Each request waits for its answer, so the socket fills only if the other end never reads. */
    ssize_t sent = send(stream->fd, text, (size_t)length, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN)
        return socket_failure(sent);
    return sent == length ? SKUA_OK : fail(SKUA_ERR_PROTOCOL, "PMI lines are not being read");
}

const char *pmi_field(const struct pmi_line *line, const char *name)
{
    size_t length = strlen(name);
    for (const char *word = line->words; word < line->words + line->size; word += strlen(word) + 1)
        if (strncmp(word, name, length) == 0 && word[length] == '=')
            return word + length + 1;
    return "";
}

/* A mapping is "(vector,BLOCK,...)". A block is HOST, (FIRST_HOST,HOSTS,RANKS_ON_EACH) or
 * [BLOCK,...]xTIMES. */
bool pmi_maps_one_host(const char *mapping)
{
    if (!skip_prefix(&mapping, "(vector,"))
        return false;
    while (*mapping) {
        if (skip_prefix(&mapping, "(0,1,") || skip_prefix(&mapping, "]x"))
            mapping += strspn(mapping, "0123456789");
        else if (!strchr("0,[)", *mapping++))
            return false;
    }
    return true;
}
