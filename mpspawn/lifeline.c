#include "mpspawn/lifeline.h"

#include <stdio.h>
#include <stdlib.h>

enum { ESTABLISHED = 1 };

void lifeline_open(struct lifeline *line)
{
    const char *connection = getenv("SSH_CONNECTION");
    char far_port[6], own_port[6];
    *line = (struct lifeline){ .heard = true };
    if (connection && sscanf(connection, "%*s %5s %*s %5s", far_port, own_port) == 2) {
        line->far_port = strtoul(far_port, nullptr, 10);
        line->own_port = strtoul(own_port, nullptr, 10);
    }
}

struct census {
    int answered, unanswered;
};

/* The kernel counts retransmissions and probes since the last acknowledgement. */
static void count_connections(const struct lifeline *line, const char *path, struct census *census)
{
    FILE *table = fopen(path, "re");
    if (!table)
        return;
    for (char row[256]; fgets(row, sizeof row, table);) {
        char own[5], far[5], state[3], resent[9], probes[9];
        if (sscanf(row, "%*s %*[^:]:%4s %*[^:]:%4s %2s %*s %*s %8s %*s %8s", own, far, state,
                   resent, probes) != 5 ||
            strtoul(own, nullptr, 16) != line->own_port ||
            strtoul(far, nullptr, 16) != line->far_port ||
            strtoul(state, nullptr, 16) != ESTABLISHED)
            continue;
        if (strtoul(resent, nullptr, 16) || strtoul(probes, nullptr, 10))
            census->unanswered++;
        else
            census->answered++;
    }
    fclose(table);
}

/* Another client may have the same port, so all such connections must agree. */
static bool goes_unanswered(const struct lifeline *line)
{
    struct census census = {};
    count_connections(line, "/proc/net/tcp", &census);
    count_connections(line, "/proc/net/tcp6", &census);
    return census.unanswered && !census.answered;
}

bool lifeline_is_cut(struct lifeline *line, nsec_t patience)
{
    nsec_t now = clock_now();
    if (line->heard || !line->own_port || !goes_unanswered(line))
        line->whole_at = now;
    line->heard = false;
    return now - line->whole_at >= patience;
}
