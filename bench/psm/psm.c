/* Usage: psm2-bench MILLISECONDS CPU CPU TEST:SIZE...
 * Plain PSM2, for any library of that name. It starts its own two ranks, and prints the sample
 * lines that bench/run describes. adapters/psm/make-header turns it into the same for PSM. */
#include <err.h>
#include <psm2.h>
#include <psm2_am.h>
#include <psm2_mq.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/compiler.h"
#include "utils/bench/measure.h"

#define API 2

enum {
    DEEP_QUEUE = 8000,
    SHUFFLE = 4943, /* Shares no factor with DEEP_QUEUE, and its multiples scatter. */
    TAG_DATA = DEEP_QUEUE,
    TAG_SIGNAL,
    FIRST_ROW = 4,
};

/* How the ranks agree without the library. */
static struct {
    psm2_uuid_t key;
    psm2_epid_t epids[2];
    uint64_t values[2];
    _Atomic unsigned arrivals;
} * meeting;

static int rank;
static psm2_ep_t ep;
static psm2_mq_t mq;
static psm2_epaddr_t peer;
static psm2_mq_req_t requests[DEEP_QUEUE];

/* Where the next active message goes. */
static struct {
    const struct load *load;
    size_t index;
    uint64_t arrived;
} inbox;

#if API == 1
static void send_one(uint32_t tag, const void *data, size_t size)
{
    psm2_mq_send(mq, peer, 0, tag, data, (uint32_t)size);
}

static void start_send(uint32_t tag, const void *data, size_t size, psm2_mq_req_t *req)
{
    psm2_mq_isend(mq, peer, 0, tag, data, (uint32_t)size, NULL, req);
}

static void start_receive(uint32_t tag, void *buffer, size_t size, psm2_mq_req_t *req)
{
    psm2_mq_irecv(mq, tag, UINT64_MAX, 0, buffer, (uint32_t)size, NULL, req);
}
#endif /* API */
#if API == 2
/* Whole tags with a whole selector are what the original's hash tables serve. */
static void send_one(uint32_t tag, const void *data, size_t size)
{
    psm2_mq_send2(mq, peer, 0, &(psm2_mq_tag_t){ .tag0 = tag }, data, (uint32_t)size);
}

static void start_send(uint32_t tag, const void *data, size_t size, psm2_mq_req_t *req)
{
    psm2_mq_isend2(mq, peer, 0, &(psm2_mq_tag_t){ .tag0 = tag }, data, (uint32_t)size, NULL, req);
}

static void start_receive(uint32_t tag, void *buffer, size_t size, psm2_mq_req_t *req)
{
    static psm2_mq_tag_t all = { .tag = { UINT32_MAX, UINT32_MAX, UINT32_MAX } };
    psm2_mq_irecv2(mq, PSM2_MQ_ANY_ADDR, &(psm2_mq_tag_t){ .tag0 = tag }, &all, 0, buffer,
                   (uint32_t)size, NULL, req);
}
#endif /* API */

static void finish(size_t count)
{
    psm2_mq_status_t status;
    for (size_t i = 0; i < count; i++)
        psm2_mq_wait(&requests[i], &status);
}

static void receive_one(uint32_t tag, void *buffer, size_t size)
{
    psm2_mq_req_t req;
    psm2_mq_status_t status;
    start_receive(tag, buffer, size, &req);
    psm2_mq_wait(&req, &status);
}

static void signal_rank_0(void)
{
    if (rank == 0)
        receive_one(TAG_SIGNAL, NULL, 0);
    else
        send_one(TAG_SIGNAL, NULL, 0);
}

/* The original keeps the acknowledgement of a large message for its next poll. */
static void end_tagged_test(void)
{
    psm2_poll(ep);
}

static void tag_ping_pong(const struct load *load, uint64_t count)
{
    for (uint64_t turn = (uint64_t)rank; turn < 2 * count + (uint64_t)rank; turn++) {
        if (turn % 2 == 0)
            send_one(TAG_DATA, load->out, load->size);
        else
            receive_one(TAG_DATA, load->in, load->size);
    }
    end_tagged_test();
}

static void tag_stream(const struct load *load, uint64_t count)
{
    for (; count; count--) {
        for (size_t i = 0; rank == 0 && i < load->window; i++)
            start_send(TAG_DATA, load->out + i * load->stride, load->size, &requests[i]);
        for (size_t i = 0; rank == 1 && i < load->window; i++)
            start_receive(TAG_DATA, load->in + i * load->stride, load->size, &requests[i]);
        finish(load->window);
        signal_rank_0();
    }
    end_tagged_test();
}

static void match_out_of_order(const struct load *load, uint64_t count)
{
    for (; count; count--) {
        for (uint32_t tag = 0; rank == 1 && tag < DEEP_QUEUE; tag++)
            start_receive(tag, load->in + tag * load->stride, load->size, &requests[tag]);
        signal_rank_0();
        for (uint32_t i = 0; rank == 0 && i < DEEP_QUEUE; i++) {
            uint32_t tag = i * SHUFFLE % DEEP_QUEUE;
            send_one(tag, load->out + tag * load->stride, load->size);
        }
        if (rank == 1)
            finish(DEEP_QUEUE);
    }
    signal_rank_0();
}

static int store_payload(psm2_am_token_t token UNUSED,
#if API == 1
                         psm2_epaddr_t from UNUSED,
#endif /* API */
                         psm2_amarg_t *args UNUSED, int nargs UNUSED, void *payload,
                         uint32_t length)
{
    memcpy(inbox.load->in + inbox.index * inbox.load->stride, payload, length);
    if (++inbox.index == inbox.load->window)
        inbox.index = 0;
    inbox.arrived++;
    return 0;
}

static void send_active(const struct load *load, size_t index)
{
    psm2_am_request_short(peer, 0, NULL, 0, load->out + index * load->stride, load->size,
                          PSM2_AM_FLAG_NOREPLY, NULL, NULL);
}

static void await_active(const struct load *load, uint64_t count)
{
    inbox.load = load;
    while (inbox.arrived < count)
        psm2_poll(ep);
    inbox.arrived -= count;
}

static void am_ping_pong(const struct load *load, uint64_t count)
{
    for (uint64_t turn = (uint64_t)rank; turn < 2 * count + (uint64_t)rank; turn++) {
        if (turn % 2 == 0)
            send_active(load, 0);
        else
            await_active(load, 1);
    }
}

static void am_stream(const struct load *load, uint64_t count)
{
    if (rank == 1)
        await_active(load, count * load->window);
    for (; rank == 0 && count; count--)
        for (size_t i = 0; i < load->window; i++)
            send_active(load, i);
    signal_rank_0();
}

static const struct test tests[] = {
    { "am-latency", am_ping_pong, FLOW_BOTH_WAYS, 1, .floor = FLOOR_LINE },
    { "am-rate", am_stream, FLOW_ONE_WAY, WINDOW, .floor = FLOOR_RING },
    { "latency", tag_ping_pong, FLOW_BOTH_WAYS, 1, .floor = FLOOR_LINE },
    { "rate", tag_stream, FLOW_ONE_WAY, WINDOW, .floor = FLOOR_RING },
    { "bandwidth", tag_stream, FLOW_ONE_WAY, WINDOW, .floor = FLOOR_RING },
    { "match", match_out_of_order, FLOW_ONE_WAY, DEEP_QUEUE, .apart = true },
};

/* Every test leaves nothing under way, and a poll might run the next one's first handler. */
static void progress(void)
{
}

static uint64_t agree(uint64_t value)
{
    static unsigned round;
    round++;
    if (rank == 0)
        meeting->values[round % 2] = value;
    for (meeting->arrivals++; meeting->arrivals < 2 * round;)
        cpu_relax();
    return meeting->values[round % 2];
}

static size_t number(const char *text, size_t max)
{
    size_t value;
    if (!parse_number(text, max, &value))
        errx(EXIT_FAILURE, "'%s' is not a number up to %zu", text, max);
    return value;
}

static void start_ranks(char **cpus)
{
    meeting =
        mmap(NULL, sizeof *meeting, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t child = meeting == MAP_FAILED ? -1 : fork();
    if (child < 0)
        err(EXIT_FAILURE, "cannot start the second rank");
    rank = child == 0;
    if (rank == 1)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    cpu_set_t cpu;
    CPU_ZERO(&cpu);
    CPU_SET(number(cpus[rank], CPU_SETSIZE - 1), &cpu);
    if (sched_setaffinity(0, sizeof cpu, &cpu) != 0)
        err(EXIT_FAILURE, "cannot bind to CPU %s", cpus[rank]);
}

/* Any error from here on ends the process. */
static void connect_ranks(void)
{
    int major = PSM2_VERNO_MAJOR, minor = PSM2_VERNO_MINOR, index;
    psm2_error_register_handler(NULL, PSM2_ERRHANDLER_DEFAULT);
    if (psm2_init(&major, &minor) != PSM2_OK)
        errx(EXIT_FAILURE, "cannot initialise the library");
    if (rank == 0)
        psm2_uuid_generate(meeting->key);
    agree(0);
    psm2_ep_open(meeting->key, NULL, &ep, &meeting->epids[rank]);
    psm2_mq_init(ep, PSM2_MQ_ORDERMASK_ALL, NULL, 0, &mq);
    psm2_am_register_handlers(ep, (psm2_am_handler_fn_t[]){ store_payload }, 1, &index);
    agree(0);
    psm2_error_t error;
    psm2_ep_connect(ep, 1, &meeting->epids[!rank], NULL, &error, &peer, 0);
    /* The original connects only while its peer polls. */
    if (rank == 0)
        send_one(TAG_SIGNAL, NULL, 0);
    else
        receive_one(TAG_SIGNAL, NULL, 0);
    signal_rank_0();
}

static void run_row(struct team *team, const char *row)
{
    size_t length = strcspn(row, ":");
    const struct test *test = tests;
    while (!row[length] || strlen(test->name) != length || strncmp(row, test->name, length) != 0)
        if (++test == tests + COUNT_OF(tests))
            errx(EXIT_FAILURE, "'%s' is not a test and a size", row);
    struct sample got = measure(team, test, number(row + length + 1, MAX_MESSAGE));
    if (rank == 0)
        printf("%s %.3f %.3f %.1f %.1f\n", row, got.time, got.floor, got.line_before,
               got.line_after);
}

int main(int argc, char **argv)
{
    if (argc <= FIRST_ROW)
        errx(EXIT_FAILURE, "usage: psm2-bench MILLISECONDS CPU CPU TEST:SIZE...");
    nsec_t duration = number(argv[1], MAX_MILLISECONDS) * MSEC;
    setenv("PSM2_DEVICES", "self,shm", 0);
    start_ranks(argv + 2);
    connect_ranks();
    struct team team = { rank, 2, agree, progress, duration, .serial = 0 };
    team_start(&team);
    for (int i = FIRST_ROW; i < argc; i++)
        run_row(&team, argv[i]);
    agree(0);
    psm2_ep_close(ep, PSM2_EP_CLOSE_FORCE, 0);
    psm2_finalize();
    int status = 0;
    return rank == 0 && (wait(&status) < 0 || status) ? EXIT_FAILURE : EXIT_SUCCESS;
}
