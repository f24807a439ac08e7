/* libFuzzer's entry to all that mpspawn and a rank parse. The first byte chooses the parser. */
#include "job/pmi_wire.h"
#include "mpspawn/order.h"
#include "mpspawn/referee.h"
#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct hosts hosts;

static void check_placement(const struct placement *placement)
{
    int ranks[MAX_HOSTS] = {};
    for (int rank = 0; rank < placement->size; rank++)
        ranks[placement->host_of[rank]]++;
    for (int host = 0; host < placement->host_count; host++) {
        assert(ranks[host] > 0 && ranks[host] <= placement->hosts[host]->max_slots);
        assert(placement->hosts[host]->name[0] != '-' && placement->hosts[host]->user[0] != '-');
    }
    char mapping[PMI_VALUE_SIZE];
    if (placement_describe(placement, mapping, sizeof mapping))
        assert(pmi_maps_one_host(mapping) == (placement->host_count == 1));
}

static void fuzz_host_file(char *text, UNUSED size_t size, unsigned choice)
{
    static struct placement placement;
    struct placement_rules rules = { .size = (int)(choice / 4 * 9),
                                     .per_host = (int)(choice & 2),
                                     .by_host = choice & 1 };
    hosts.count = 0;
    if (hosts_add_text(&hosts, text) && place_ranks(&placement, &hosts, &rules))
        check_placement(&placement);
}

/* Two ranks on each of two hosts. */
static const struct plan *small_plan(void)
{
    static char name[] = "app", *command[] = { name, nullptr };
    static struct plan plan = { .command = command, .variables = command + 1 };
    plan.hosts_named = plan.label = plan.stats = true;
    hosts.count = 0;
    hosts_add_line(&hosts, (char[]){ "a:2,b:2" });
    place_ranks(&plan.placement, &hosts, &(struct placement_rules){});
    /* This keeps our environment out of each order. */
    hosts.list[0].local = hosts.list[1].local = true;
    return &plan;
}

/* Random bytes are seldom a message, so four of them stand for a header. Returns what it used. */
static size_t add_message(struct channel *to, const char *bytes, size_t size)
{
    const uint8_t *header = (const uint8_t *)bytes;
    if (size < 4)
        return size;
    size_t length = min_size(header[3], size - 4);
    struct channel from = {};
    if (header[0] < 0xf0)
        channel_send(&from, (struct message){ header[0] % MESSAGE_KINDS, header[1] % 6 - 1,
                                              header[2], bytes + 4, length });
    else
        queue_add(&from.output, bytes + 4, length);
    queue_add(&to->input, from.output.head, from.output.length);
    channel_free(&from);
    return 4 + length;
}

static struct referee *open_job(unsigned hosts_greeted)
{
    static struct referee job;
    memset(&job, 0, sizeof job);
    referee_open(&job, small_plan());
    for (int host = 0; host < (int)hosts_greeted; host++) {
        struct channel supervisor = {};
        channel_greet(&supervisor);
        job.channels[host].input = supervisor.output;
        referee_hear(&job, host);
    }
    return &job;
}

static void close_job(struct referee *job)
{
    referee_sum_up(job);
    referee_close(job);
}

static void fuzz_front(char *bytes, size_t size, unsigned choice)
{
    struct referee *job = open_job(choice < 3 ? choice : 2);
    for (size_t used = 0; used < size;) {
        int host = (uint8_t)bytes[used] / MESSAGE_KINDS % 2;
        used += add_message(&job->channels[host], bytes + used, size - used);
        if (!referee_hear(job, host)) {
            assert(job->over && job->verdict.when != NEVER);
            break;
        }
    }
    close_job(job);
}

static void fuzz_order(char *bytes, size_t size, unsigned choice UNUSED)
{
    struct channel channel = {};
    for (size_t used = 0; used < size;)
        used += add_message(&channel, bytes + used, size - used);
    struct order order = {};
    struct message message;
    while (!order.size && channel_take(&channel, &message) == SKUA_OK &&
           order_take(&order, &message))
        continue;
    if (order.size)
        assert(order.count > 0 && order.ranks[order.count - 1] < order.size);
    order_free(&order);
    channel_free(&channel);
}

/* The ranks take turns to send the lines. */
static void fuzz_pmi(char *text, size_t size, unsigned choice UNUSED)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0 || write(ends[1], text, size) < 0)
        abort();
    struct referee *job = open_job(2);
    struct pmi_stream stream = { .fd = ends[0] };
    struct pmi_line line;
    for (int turn = 0; pmi_receive(&stream, &line) == SKUA_OK; turn++) {
        pmi_maps_one_host(line.words);
        pmi_server_serve(&job->server, turn % job->server.size, line.words, line.size);
        assert(job->server.in_barrier < job->server.size);
    }
    close_job(job);
    close(ends[0]);
    close(ends[1]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static void (*const parsers[])(char *, size_t, unsigned) = { fuzz_host_file, fuzz_front,
                                                                 fuzz_order, fuzz_pmi };
    if (!size)
        return 0;
    char *text = must(calloc(size, 1));
    memcpy(text, data + 1, size - 1);
    parsers[data[0] % COUNT_OF(parsers)](text, size - 1, data[0] / COUNT_OF(parsers));
    free(text);
    return 0;
}
