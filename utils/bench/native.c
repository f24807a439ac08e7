#include "utils/bench/native.h"

#include <skua_job.h>
#include <string.h>
#include <sys/stat.h>

enum { HANDLER = 1 };

static const skua_tag DATA = { .low = 1 }, CONTROL = { .low = 2 };

static skua_job *job;
static skua_ep *ep;
static skua_epaddr *peer;

skua_epaddr *native_peer(void)
{
    return peer;
}

static skua_recv receive_into(void *buffer, size_t capacity, skua_tag tag)
{
    return (skua_recv){
        .match = { .source = peer, .tag = tag, .mask = { UINT64_MAX, UINT32_MAX } },
        .buffer = buffer,
        .capacity = capacity,
    };
}

uint64_t native_swap(uint64_t value)
{
    uint64_t theirs;
    skua_recv recv = receive_into(&theirs, sizeof theirs, CONTROL);
    must(skua_mq_send(
        &(skua_send){ .to = peer, .tag = CONTROL, .data = &value, .length = sizeof value }));
    must(skua_mq_recv(ep, &recv, nullptr));
    return theirs;
}

static uint64_t agree(uint64_t value)
{
    uint64_t theirs = native_swap(value);
    return skua_job_rank(job) == 0 ? value : theirs;
}

void native_progress(void)
{
    if (!skua_poll(ep))
        must(skua_epaddr_error(peer));
}

/* ---- Active messages ---- */

static struct inbox {
    unsigned char *next;
    size_t stride;
    uint64_t arrived;
} inbox;

static void on_message(UNUSED skua_token *token, UNUSED const uint64_t *args, UNUSED unsigned nargs,
                       const void *payload, size_t length, UNUSED void *context)
{
    unsigned char *place = inbox.next;
    inbox.next += inbox.stride;
    inbox.arrived++;
    memcpy(place, payload, length);
}

/* Readies the inbox before the peer may send, and describes the message to it. */
static skua_am am_prepare(const struct load *load)
{
    inbox = (struct inbox){ .next = load->in, .stride = load->stride };
    agree(0);
    return (skua_am){
        .handler = HANDLER, .flags = SKUA_AM_NO_REPLY, .payload = load->out, .length = load->size
    };
}

static void am_await(uint64_t total)
{
    while (inbox.arrived < total)
        native_progress();
}

static void run_am_ping_pong(const struct load *load, uint64_t count)
{
    const skua_am am = am_prepare(load);
    for (uint64_t trip = 1; trip <= count; trip++) {
        if (load->rank == 1)
            am_await(trip);
        must(skua_am_request(peer, &am));
        am_await(trip);
    }
}

static void run_am_stream(const struct load *load, uint64_t count)
{
    skua_am am = am_prepare(load);
    uint64_t total = count * load->window;
    if (load->rank == 0) {
        for (size_t stride = load->stride; total; total--) {
            must(skua_am_request(peer, &am));
            am.payload = (const char *)am.payload + stride;
        }
    } else {
        am_await(total);
    }
    agree(0);
}

/* ---- Tagged messages ---- */

/* Returns whether the request is in use. */
static bool tag_start_send(const skua_send *send, skua_req *req)
{
    skua_err err = skua_mq_try_send(send->to, send->tag, send->data, send->length);
    must(err == SKUA_AGAIN ? skua_mq_isend(send, req) : err);
    return err == SKUA_AGAIN;
}

static void tag_finish(skua_req *req)
{
    must(skua_mq_wait(ep, req, SKUA_FOREVER));
}

static skua_send tag_message(const struct load *load)
{
    return (skua_send){ .to = peer, .tag = DATA, .data = load->out, .length = load->size };
}

static void run_tag_ping_pong(const struct load *load, uint64_t count)
{
    const skua_send send = tag_message(load);
    const skua_recv recv = receive_into(load->in, load->size, DATA);
    for (skua_req req; count; count--) {
        if (load->rank == 1)
            must(skua_mq_recv(ep, &recv, nullptr));
        if (tag_start_send(&send, &req))
            tag_finish(&req);
        if (load->rank == 0)
            must(skua_mq_recv(ep, &recv, nullptr));
    }
}

/* Requests in flight, oldest first. */
struct pipeline {
    uint64_t started, finished;
    skua_req reqs[WINDOW];
};

static void pipeline_drain_to(struct pipeline *pipeline, size_t depth)
{
    while (pipeline->started - pipeline->finished > depth)
        tag_finish(&pipeline->reqs[pipeline->finished++ % WINDOW]);
}

static skua_req *pipeline_next(struct pipeline *pipeline, size_t window)
{
    pipeline_drain_to(pipeline, window - 1);
    return &pipeline->reqs[pipeline->started % WINDOW];
}

static void run_tag_stream(const struct load *load, uint64_t count)
{
    struct pipeline pipeline = {};
    const size_t window = load->window, stride = load->stride;
    uint64_t total = count * window;
    if (load->rank == 0) {
        for (skua_send send = tag_message(load); total; total--) {
            pipeline.started += tag_start_send(&send, pipeline_next(&pipeline, window));
            send.data = (const char *)send.data + stride;
        }
    } else {
        for (skua_recv recv = receive_into(load->in, load->size, DATA); total; total--) {
            must(skua_mq_irecv(ep, &recv, pipeline_next(&pipeline, window)));
            pipeline.started++;
            recv.buffer = (char *)recv.buffer + stride;
        }
    }
    pipeline_drain_to(&pipeline, 0);
    agree(0);
}

const struct test am_ping_pong = { "AM ping-pong", run_am_ping_pong, FLOW_BOTH_WAYS, 1,
                                   .floor = FLOOR_LINE },
                  am_stream = { "AM stream", run_am_stream, FLOW_ONE_WAY, WINDOW,
                                .floor = FLOOR_RING },
                  tag_ping_pong = { "tag ping-pong", run_tag_ping_pong, FLOW_BOTH_WAYS, 1,
                                    .floor = FLOOR_LINE },
                  tag_stream = { "tag stream", run_tag_stream, FLOW_ONE_WAY, WINDOW,
                                 .floor = FLOOR_RING };

/* Containers cannot share the floor's usual memory. Skua's own starts a thread, so it is second. */
static void share_floor_if_apart(struct team *team)
{
    struct stat ipc = {};
    stat("/proc/self/ns/ipc", &ipc);
    if (native_swap(ipc.st_ino) == ipc.st_ino)
        return;
    skua_mem *mem;
    must(skua_mem_alloc(ep, floor_memory_size, nullptr, &mem));
    void *memory = skua_mem_base(mem);
    skua_remote first = { peer, .key = agree(skua_mem_key(mem)) };
    if (team->rank == 1)
        must(skua_mem_pointer(&first, &memory));
    if (!memory)
        errx(EXIT_FAILURE, "measuring the floor needs two ranks that can share memory");
    team->floor = (struct floor){ memory, .side = team->rank };
}

const char *native_start(struct team *team)
{
    must(skua_job_join(nullptr, &job));
    team->rank = skua_job_rank(job);
    team->ranks = skua_job_size(job);
    if (team->ranks != 2)
        errx(EXIT_FAILURE, "needs 2 ranks, not %d: run `mpspawn -n 2 skua-bench`", team->ranks);

    ep = skua_job_ep(job);
    must(skua_job_peer(job, !team->rank, &peer));
    skua_am_register(ep, HANDLER, on_message, nullptr);
    team->agree = agree;
    team->progress = native_progress;
    share_floor_if_apart(team);
    team_start(team);
    return skua_epaddr_transport(peer);
}

void native_finish(void)
{
    must(skua_job_leave(job));
}
