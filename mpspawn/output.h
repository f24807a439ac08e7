/* Merges what ranks and ssh write into our standard output and error, a line at a time. Nothing
 * here waits, so a reader that stalls cannot keep a signal or a timeout from ending the job. */
#ifndef MPSPAWN_OUTPUT_H
#define MPSPAWN_OUTPUT_H

#include "mpspawn/memory.h"
#include "mpspawn/stats.h"

struct sink {
    int fd;
    bool terminal;
    int error; /* Why it cannot be written, or 0. */
    struct queue queue;
    const struct stream *open_line; /* Whose unfinished line came last, or nullptr. */
};

/* Set the first four, and zero the rest. */
struct stream {
    struct sink *sink;
    char *label;         /* Or nullptr. */
    struct stats *stats; /* Takes the counters out of the stream, unless it is nullptr. */
    int rank;
    struct queue unfinished;
    bool waited; /* The unfinished line was there at the last look for a prompt. */
};

struct output {
    struct sink sinks[2];
    struct sink *out, *err; /* The same, if they lead to one file. */
};

void output_open(struct output *output);
void output_close(struct output *output);
size_t output_backlog(const struct output *output);

/* A line of our own, on standard error. */
void output_note(struct output *output, const char *format, ...) PRINTF(2, 3);

/* Writes what the descriptor takes without waiting. */
void sink_write(struct sink *sink);

void stream_add(struct stream *stream, const char *data, size_t length);
/* Passes on a line that has no end yet. */
void stream_flush(struct stream *stream);
/* The same for a terminal, if the line was there at the last call too. */
void stream_show_prompt(struct stream *stream);
void stream_close(struct stream *stream);

#endif
