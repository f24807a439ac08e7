/* Usage: psm2-bench MILLISECONDS CPU CPU TEST:SIZE...
 * Plain PSM2, for any library of that name. It starts its own two ranks, and prints the sample
 * lines that bench/run describes. adapters/psm/make-header turns it into the same for PSM. */
#include <err.h>
#include <psm2.h>
#include <psm2_am.h>
#include <psm2_mq.h>
#include <stdlib.h>
#include <string.h>

#include "base/compiler.h"
#include "bench/pair.h"

#define API 2

enum {
    DEEP_QUEUE = 8000,
    SHUFFLE = 4943, /* Shares no factor with DEEP_QUEUE, and its multiples scatter. */
    TAG_DATA = DEEP_QUEUE,
    TAG_SIGNAL,
};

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
    psm2_mq_isend(mq, peer, 0, tag, data, (uint32_t)size, nullptr, req);
}

static void start_receive(uint32_t tag, void *buffer, size_t size, psm2_mq_req_t *req)
{
    psm2_mq_irecv(mq, tag, UINT64_MAX, 0, buffer, (uint32_t)size, nullptr, req);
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
    psm2_mq_isend2(mq, peer, 0, &(psm2_mq_tag_t){ .tag0 = tag }, data, (uint32_t)size, nullptr,
                   req);
}

static void start_receive(uint32_t tag, void *buffer, size_t size, psm2_mq_req_t *req)
{
    static psm2_mq_tag_t all = { .tag = { UINT32_MAX, UINT32_MAX, UINT32_MAX } };
    psm2_mq_irecv2(mq, PSM2_MQ_ANY_ADDR, &(psm2_mq_tag_t){ .tag0 = tag }, &all, 0, buffer,
                   (uint32_t)size, nullptr, req);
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
        receive_one(TAG_SIGNAL, nullptr, 0);
    else
        send_one(TAG_SIGNAL, nullptr, 0);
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
    psm2_am_request_short(peer, 0, nullptr, 0, load->out + index * load->stride, load->size,
                          PSM2_AM_FLAG_NOREPLY, nullptr, nullptr);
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

/* Any error from here on ends the process. */
static void connect_ranks(void)
{
    int major = PSM2_VERNO_MAJOR, minor = PSM2_VERNO_MINOR, index;
    psm2_error_register_handler(nullptr, PSM2_ERRHANDLER_DEFAULT);
    if (psm2_init(&major, &minor) != PSM2_OK)
        errx(EXIT_FAILURE, "cannot initialise the library");
    psm2_uuid_t key, other_key;
    psm2_uuid_generate(key);
    pair_swap(memcpy(other_key, key, sizeof key), sizeof key);
    psm2_epid_t epid;
    psm2_ep_open(rank == 0 ? key : other_key, nullptr, &ep, &epid);
    psm2_mq_init(ep, PSM2_MQ_ORDERMASK_ALL, nullptr, 0, &mq);
    psm2_am_register_handlers(ep, (psm2_am_handler_fn_t[]){ store_payload }, 1, &index);
    pair_swap(&epid, sizeof epid);
    psm2_error_t error;
    psm2_ep_connect(ep, 1, &epid, nullptr, &error, &peer, 0);
    /* The original connects only while its peer polls. */
    if (rank == 0)
        send_one(TAG_SIGNAL, nullptr, 0);
    else
        receive_one(TAG_SIGNAL, nullptr, 0);
    signal_rank_0();
}

int main(int argc, char **argv)
{
    setenv("PSM2_DEVICES", "self,shm", 0);
    rank = pair_start(argc, argv);
    connect_ranks();
    pair_measure(tests, COUNT_OF(tests));
    psm2_ep_close(ep, PSM2_EP_CLOSE_FORCE, 0);
    psm2_finalize();
    return pair_end();
}
