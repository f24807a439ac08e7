/* The text of skua-info --pending. */
#include "utils/info/report.h"

#include "base/inquiry.h"
#include <stdio.h>

static void print_who(json_t *entry)
{
    if (json_is_integer(json_object_get(entry, "rank")))
        printf("rank %" JSON_INTEGER_FORMAT, integer_at(entry, "rank"));
    else if (json_object_get(entry, "pid"))
        printf("pid %" JSON_INTEGER_FORMAT, integer_at(entry, "pid"));
    else
        printf("%s", string_at(entry, "epid") ?: "anyone");
}

static void print_message(json_t *message)
{
    const char *kind = string_at(message, "kind");
    printf("  %-11s%" JSON_INTEGER_FORMAT " bytes %s ", kind, integer_at(message, "bytes"),
           strcmp(kind, "send") == 0 ? "to" : "from");
    print_who(message);
    printf(" (%s): %s\n", string_at(message, "tag"), string_at(message, "state"));
}

/* Those that are well come last, and share a line. */
static void print_peers(json_t *peers)
{
    bool in_line = false;
    for (size_t i = 0; i < json_array_size(peers); i++) {
        json_t *peer = json_array_get(peers, i);
        bool is_well = strcmp(string_at(peer, "state"), INQUIRY_PEER_IS_WELL) == 0;
        printf("%s", in_line ? ", " : is_well ? "  peers      " : "  peer       ");
        print_who(peer);
        printf(" (%s)", string_at(peer, "transport"));
        if (!is_well)
            printf(": %s\n", string_at(peer, "state"));
        in_line = is_well;
    }
    if (in_line)
        putchar('\n');
}

static void print_endpoint(json_t *endpoint)
{
    printf("  endpoint   %s: %s\n", string_at(endpoint, "epid"), string_at(endpoint, "state"));
    json_t *messages = json_object_get(endpoint, "messages");
    for (size_t i = 0; i < json_array_size(messages); i++)
        print_message(json_array_get(messages, i));
    print_peers(json_object_get(endpoint, "peers"));
    json_t *unlisted = json_object_get(endpoint, "unlisted");
    for (void *at = json_object_iter(unlisted); at; at = json_object_iter_next(unlisted, at))
        printf("  %-11sand %" JSON_INTEGER_FORMAT " more\n", json_object_iter_key(at),
               json_integer_value(json_object_iter_value(at)));
}

void pending_print(json_t *report)
{
    json_t *processes = json_object_get(report, "processes");
    if (!json_array_size(processes))
        printf("No such process of yours on %s has a Skua endpoint open.\n",
               string_at(report, "host"));
    for (size_t i = 0; i < json_array_size(processes); i++) {
        json_t *process = json_array_get(processes, i);
        json_t *endpoints = json_object_get(process, "endpoints");
        printf("%s", i ? "\n" : "");
        if (json_is_integer(json_object_get(process, "rank")))
            printf("rank %" JSON_INTEGER_FORMAT ", ", integer_at(process, "rank"));
        printf("pid %" JSON_INTEGER_FORMAT " on %s: %s\n", integer_at(process, "pid"),
               string_at(report, "host"), string_at(process, "program"));
        for (size_t j = 0; j < json_array_size(endpoints); j++)
            print_endpoint(json_array_get(endpoints, j));
        if (json_is_false(json_object_get(process, "answered")))
            puts("  does not answer: it may be stopped, by a signal or a debugger");
    }
}
