#include "mpspawn/stats.h"

#include "base/compiler.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PREFIX "skua["

enum { LONGEST_LINE = 160 };

static struct counter *find(struct stats *stats, const char *transport, const char *name)
{
    struct counter wanted = {};
    snprintf(wanted.name, sizeof wanted.name, "%s %s", transport, name);
    for (int i = 0; i < stats->count; i++)
        if (strcmp(stats->counters[i].name, wanted.name) == 0)
            return &stats->counters[i];
    if (stats->count == MAX_COUNTERS)
        return nullptr;
    stats->counters[stats->count] = wanted;
    return &stats->counters[stats->count++];
}

static bool add(struct stats *stats, const char *text)
{
    char transport[16], name[64], digits[21];
    int end = 0;
    sscanf(text, PREFIX "%*[0-9]]: %15[a-z0-9_] %63[a-z0-9_]%*1[ ]%20[0-9]%n", transport, name,
           digits, &end);
    struct counter *counter = end && text[end] == '\n' ? find(stats, transport, name) : nullptr;
    if (counter)
        counter->sum += strtoull(digits, nullptr, 10);
    return counter;
}

/* The program may have left a line of its own unfinished before the counter. */
size_t stats_take(struct stats *stats, int rank, const char *line, size_t length)
{
    char tail[LONGEST_LINE + 1] = "";
    size_t kept = min_size(length, LONGEST_LINE);
    memcpy(tail, line + length - kept, kept);
    const char *start = memmem(tail, kept, PREFIX, strlen(PREFIX));
    if (!start || !add(stats, start))
        return length;
    stats->ranks += !stats->heard[rank];
    stats->heard[rank] = true;
    return length - kept + (size_t)(start - tail);
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const struct counter *)a)->name, ((const struct counter *)b)->name);
}

void stats_sort(struct stats *stats)
{
    qsort(stats->counters, (size_t)stats->count, sizeof *stats->counters, by_name);
}
