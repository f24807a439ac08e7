#include "mpspawn/placement.h"

#include "base/error.h"
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

struct dealer {
    struct placement *placement;
    const struct hosts *hosts;
    const struct placement_rules *rules;
    int placed;
    int taken[MAX_HOSTS], room[MAX_HOSTS], index[MAX_HOSTS]; /* For each of hosts. */
};

/* Gives every host its slots anew, and returns their sum. */
static int open_round(struct dealer *dealer)
{
    int sum = 0;
    for (int i = 0; i < dealer->hosts->count; i++) {
        const struct host *host = &dealer->hosts->list[i];
        int slots = dealer->rules->per_host ? dealer->rules->per_host : host->slots;
        sum += dealer->room[i] = MIN(slots, host->max_slots - dealer->taken[i]);
    }
    return sum;
}

static void deal_to(struct dealer *dealer, int i)
{
    struct placement *placement = dealer->placement;
    if (dealer->taken[i]++ == 0) {
        dealer->index[i] = placement->host_count++;
        placement->hosts[dealer->index[i]] = &dealer->hosts->list[i];
    }
    dealer->room[i]--;
    placement->host_of[dealer->placed++] = dealer->index[i];
}

static void deal_round(struct dealer *dealer, int slots)
{
    int goal = MIN(dealer->placement->size, dealer->placed + slots);
    for (int i = 0; dealer->placed < goal;) {
        if (dealer->room[i])
            deal_to(dealer, i);
        if (dealer->rules->by_host || !dealer->room[i])
            i = (i + 1) % dealer->hosts->count;
    }
}

bool place_ranks(struct placement *placement, const struct hosts *hosts,
                 const struct placement_rules *rules)
{
    struct dealer dealer = { .placement = placement, .hosts = hosts, .rules = rules };
    int slots = open_round(&dealer);
    if (!slots)
        return fail(false, hosts->count ? "no host has a slot" : "no host is named");
    placement->size = rules->size ? rules->size : slots;
    placement->host_count = 0;
    if (placement->size > MAX_RANKS)
        return fail(false, "the hosts have more than %d slots; choose a size with -n", MAX_RANKS);
    for (; dealer.placed < placement->size; slots = open_round(&dealer)) {
        if (!slots)
            return fail(false, "max_slots leaves room for %d of the %d ranks", dealer.placed,
                        placement->size);
        deal_round(&dealer, slots);
    }
    return true;
}

/* How many ranks from first on, and before end, are on the host. */
static int run_length(const int *host_of, int first, int end, int host)
{
    int rank = first;
    while (rank < end && host_of[rank] == host)
        rank++;
    return rank - first;
}

/* Blocks of (first host, hosts, ranks on each), for the ranks before end. */
static bool describe(const int *host_of, int end, char *text, size_t size)
{
    size_t used = (size_t)snprintf(text, size, "(vector");
    for (int rank = 0; rank < end && used < size;) {
        int first = host_of[rank], hosts = 0, each = run_length(host_of, rank, end, first);
        for (; run_length(host_of, rank, end, first + hosts) == each; hosts++)
            rank += each;
        used += (size_t)snprintf(text + used, size - used, ",(%d,%d,%d)%s", first, hosts, each,
                                 rank == end ? ")" : "");
    }
    return used < size;
}

static int period(const struct placement *placement)
{
    const int *host_of = placement->host_of;
    int shift = 1;
    while (shift < placement->size &&
           memcmp(host_of, host_of + shift, (size_t)(placement->size - shift) * sizeof(int)) != 0)
        shift++;
    return shift;
}

/* A mapping that covers too few ranks is repeated by its reader. */
bool placement_describe(const struct placement *placement, char *text, size_t size)
{
    return describe(placement->host_of, placement->size, text, size) ||
           describe(placement->host_of, period(placement), text, size);
}
