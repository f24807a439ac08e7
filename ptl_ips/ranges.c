#include "ptl_ips/ranges.h"

#include <string.h>

/* Leaves room for `room` ranges in place of those from first up to last. */
static void splice(struct ranges *ranges, size_t first, size_t last, size_t room)
{
    memmove(ranges->at + first + room, ranges->at + last,
            (ranges->count - last) * sizeof *ranges->at);
    ranges->count = ranges->count + room - (last - first);
}

bool ranges_add(struct ranges *ranges, struct range range)
{
    size_t first = 0;
    while (first < ranges->count && seq_before(ranges->at[first].end, range.start))
        first++;
    size_t last = first;
    for (; last < ranges->count && !seq_before(range.end, ranges->at[last].start); last++) {
        range.start = seq_min(range.start, ranges->at[last].start);
        range.end = seq_max(range.end, ranges->at[last].end);
    }
    if (first == last && ranges->count == WIRE_MAX_RANGES)
        return false;
    splice(ranges, first, last, 1);
    ranges->at[first] = range;
    return true;
}

uint64_t ranges_absorb(struct ranges *ranges, uint64_t position)
{
    size_t count = 0;
    for (; count < ranges->count && !seq_before(position, ranges->at[count].start); count++)
        position = seq_max(position, ranges->at[count].end);
    if (count)
        splice(ranges, 0, count, 0);
    return position;
}

bool ranges_first_hole(const struct ranges *ranges, struct range *within)
{
    for (const struct range *at = ranges->at; at < ranges->at + ranges->count; at++) {
        if (seq_before(within->start, at->start)) {
            within->end = seq_min(within->end, at->start);
            break;
        }
        within->start = seq_max(within->start, at->end);
    }
    return seq_before(within->start, within->end);
}
