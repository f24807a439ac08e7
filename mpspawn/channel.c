#include "mpspawn/channel.h"

#include "base/error.h"
#include <arpa/inet.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#define GREETING "skua-supervisor speaks "
#define DIALECT SKUA_VERSION " (2)" /* The number changes with the messages. */

/* A message holds the longest argument that any kernel allows. */
enum { LONGEST_MESSAGE = 4 * MIB, LONGEST_PREAMBLE = 256 * KIB, READ_SIZE = 64 * KIB };

struct header {
    uint32_t kind, rank, value, length;
};

void channel_free(struct channel *channel)
{
    queue_free(&channel->input);
    queue_free(&channel->output);
}

void channel_greet(struct channel *channel)
{
    static const char line[] = GREETING DIALECT "\n";
    queue_add(&channel->output, line, strlen(line));
}

void channel_send(struct channel *channel, struct message message)
{
    struct header header = { htonl(message.kind), htonl((uint32_t)message.rank),
                             htonl((uint32_t)message.value), htonl((uint32_t)message.length) };
    queue_add(&channel->output, &header, sizeof header);
    queue_add(&channel->output, message.data, message.length);
    queue_add(&channel->output, "", 1);
}

void channel_send_text(struct channel *channel, struct message message, const char *text)
{
    message.data = text;
    message.length = strlen(text);
    channel_send(channel, message);
}

void channel_flush(struct channel *channel)
{
    struct queue *output = &channel->output;
    if (!output->length)
        return;
    ssize_t written = write(channel->out_fd, output->head, output->length);
    if (written >= 0 || errno != EAGAIN)
        queue_drop(output, written < 0 ? output->length : (size_t)written);
}

skua_err channel_fill(struct channel *channel)
{
    char bytes[READ_SIZE];
    ssize_t got = read(channel->in_fd, bytes, sizeof bytes);
    if (got <= 0)
        return got < 0 && errno == EAGAIN ? SKUA_AGAIN : SKUA_ERR_CLOSED;
    queue_add(&channel->input, bytes, (size_t)got);
    return SKUA_OK;
}

skua_err channel_take_greeting(struct channel *channel)
{
    struct queue *input = &channel->input;
    char *start =
        input->length ? memmem(input->head, input->length, GREETING, strlen(GREETING)) : nullptr;
    char *end =
        start ? memchr(start, '\n', input->length - (size_t)(start - input->head)) : nullptr;
    if (!end && input->length > LONGEST_PREAMBLE)
        return fail(SKUA_ERR_PROTOCOL, "its login printed more than %d bytes", LONGEST_PREAMBLE);
    if (!end)
        return SKUA_AGAIN;
    *end = '\0';
    queue_drop(input, (size_t)(end + 1 - input->head));
    const char *dialect = start + strlen(GREETING);
    if (strcmp(dialect, DIALECT) != 0)
        return fail(SKUA_ERR_PROTOCOL, "it has mpspawn %.40s, but this is " DIALECT, dialect);
    return SKUA_OK;
}

skua_err channel_take(struct channel *channel, struct message *message)
{
    struct queue *input = &channel->input;
    struct header header;
    if (input->length < sizeof header)
        return SKUA_AGAIN;
    memcpy(&header, input->head, sizeof header);
    size_t length = ntohl(header.length), size = sizeof header + length + 1;
    if (ntohl(header.kind) >= MESSAGE_KINDS || length > LONGEST_MESSAGE ||
        (input->length >= size && input->head[size - 1] != '\0'))
        return fail(SKUA_ERR_PROTOCOL, "a message is garbled");
    if (input->length < size)
        return SKUA_AGAIN;
    *message = (struct message){
        .kind = ntohl(header.kind),
        .rank = (int)ntohl(header.rank),
        .value = (int)ntohl(header.value),
        .data = input->head + sizeof header,
        .length = length,
    };
    queue_drop(input, size);
    return SKUA_OK;
}
