/* The lines of the PMI-1 protocol, for both of its ends: "cmd=put key=a value=b\n". */
#ifndef JOB_PMI_WIRE_H
#define JOB_PMI_WIRE_H

#include "base/compiler.h"
#include <skua.h>

/* Each size counts the terminator. */
enum { PMI_NAME_SIZE = 256, PMI_KEY_SIZE = 64, PMI_VALUE_SIZE = 1024, PMI_LINE_SIZE = 2048 };

/* One end of a stream socket. */
struct pmi_stream {
    int fd;
    size_t held;
    char input[PMI_LINE_SIZE];
};

struct pmi_line {
    char words[PMI_LINE_SIZE]; /* Each ends in a NUL. */
    size_t size;
};

/* Neither call waits. SKUA_AGAIN: no whole line yet. SKUA_ERR_CLOSED: the other end is gone. */
skua_err pmi_receive(struct pmi_stream *stream, struct pmi_line *line);
skua_err pmi_send(struct pmi_stream *stream, const char *format, ...) PRINTF(2, 3);

/* Whether pmi_receive has a line to return, though the socket may not be readable. */
bool pmi_holds_line(const struct pmi_stream *stream);

/* The value of a field as it was sent, escapes included, or "" if the line has none. */
const char *pmi_field(const struct pmi_line *line, const char *name);

/* Whether a PMI_process_mapping puts every rank on host 0. */
bool pmi_maps_one_host(const char *mapping);

#endif
