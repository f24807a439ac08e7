/* The longest messages, the deepest queues, and the edges between protocols. */
#include "base/memfd.h"
#include "psm/endpoint.h"
#include "test/messaging/ranks.h"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

/* ---- Past 2 and 4 GiB ---- */

constexpr size_t GIB = (size_t)1 << 30;
constexpr size_t ROOM = 4 * GIB + (size_t)2 * MIB;
/* No power of two is a multiple of it, so a wrapped offset lands beside the marks. */
constexpr size_t MARK_STEP = (size_t)5 * MIB + 3;

static void map_at(unsigned char *address, size_t size, int flags, int fd)
{
    assert_ptr_equal(mmap(address, size, PROT_READ | PROT_WRITE, flags | MAP_FIXED, fd, 0),
                     address);
}

/* Only the pages with marks are their own. All the rest are the same few, which spares memory. */
static unsigned char *make_room(void)
{
    unsigned char *bytes = mmap(nullptr, ROOM, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    size_t page = (size_t)sysconf(_SC_PAGESIZE), filler_size = (size_t)2 * MIB;
    int filler = memfd_make("filler", filler_size);
    for (size_t at = 0; at < ROOM; at += filler_size)
        map_at(bytes + at, filler_size, MAP_SHARED | MAP_POPULATE, filler);
    close(filler);
    for (size_t at = 0; at < ROOM; at += MARK_STEP)
        map_at(bytes + at / page * page, page, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    for (size_t end = 2 * GIB; end < ROOM; end += 2 * GIB)
        map_at(bytes + end - page, 2 * page, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    return bytes;
}

static unsigned char mark_at(size_t offset, unsigned round)
{
    return (unsigned char)(1 + (offset / MARK_STEP + offset + round) % 255);
}

static void mark(unsigned char *bytes, size_t length, unsigned round)
{
    for (size_t at = 0; at < length; at += MARK_STEP)
        bytes[at] = mark_at(at, round);
    for (size_t at = length - 3; at <= length; at++)
        bytes[at] = mark_at(at, round);
}

static void expect_marks(unsigned char *bytes, size_t length, unsigned round)
{
    for (size_t at = 0; at < length; at += MARK_STEP)
        assert_int_equal(bytes[at], mark_at(at, round));
    for (size_t at = length - 3; at < length; at++)
        assert_int_equal(bytes[at], mark_at(at, round));
    assert_int_equal(bytes[length], 0);
}

static void move_gibibytes(void)
{
    enum how { SENT, SENT_EAGERLY, PUT, GOT };
    static const struct {
        size_t length;
        enum how how;
    } rounds[] = { { 2 * GIB - 1, SENT },         { 2 * GIB + 1, SENT }, { 2 * GIB + 2, GOT },
                   { 4 * GIB - 1, SENT_EAGERLY }, { 4 * GIB + 1, SENT }, { 4 * GIB + 2, PUT } };
    unsigned char *bytes = make_room();
    join_job();
    skua_epaddr *peer = peer_at(!rank);
    skua_mem *mem;
    const skua_mem_opts opts = { sizeof opts, .flags = SKUA_MEM_USE_KEY };
    assert_ok(skua_mem_register(me->ep, bytes, ROOM, &opts, &mem));
    for (unsigned round = 0; round < COUNT_OF(rounds); round++) {
        size_t length = rounds[round].length;
        enum how how = rounds[round].how;
        const skua_rma rma = { { peer, 0, 0 }, bytes, .length = length };
        skua_req req;
        if (!rank)
            mark(bytes, length, round);
        else if (how <= SENT_EAGERLY)
            assert_ok(skua_mq_irecv(
                me->ep, &(skua_recv){ exactly(peer, tag_of(0)), bytes, .capacity = ROOM }, &req));
        swap_letters(peer, 1);
        if (how <= SENT_EAGERLY)
            assert_ok(rank ? skua_mq_wait(me->ep, &req, SKUA_FOREVER)
                           : skua_mq_send(&(skua_send){ peer, .data = bytes, length,
                                                        how == SENT ? 0 : SKUA_MQ_EAGER }));
        else if (rank == (how == GOT))
            assert_ok(how == GOT ? skua_get(&rma) : skua_put(&rma));
        assert_ok(skua_rma_flush(me->ep, peer, SKUA_FOREVER));
        swap_letters(peer, 2);
        if (rank)
            expect_marks(bytes, length, round);
    }
    leave_job();
    munmap(bytes, ROOM);
}

TEST(lengths_may_lie_either_side_of_2_and_4_gib, PROCESSES)
{
    run_ranks(2, move_gibibytes);
}

/* ---- Every length and offset around each threshold ---- */

enum { GUARD = 64, OFFSETS = 8, HEADERS = 80, EDGE_ROOM = 2 * MIB };

static alignas(64) unsigned char source[EDGE_ROOM], target[EDGE_ROOM], blank[GUARD + OFFSETS];

static void expect_copy(size_t from, size_t to, size_t length)
{
    assert_true(memcmp(target + to, source + from, length) == 0);
    assert_true(memcmp(target, blank, to) == 0 && memcmp(target + to + length, blank, GUARD) == 0);
    memset(target + to, 0, length);
}

static void finish_request(skua_err started, skua_req *req)
{
    assert_ok(started);
    POLL_UNTIL(skua_mq_test(req));
    assert_ok(req->status.error);
}

static void cross(const struct pair *pair, size_t from, size_t to, size_t length)
{
    skua_req send, recv;
    assert_ok(skua_mq_irecv(pair->b->ep, &(skua_recv){ .buffer = target + to, length }, &recv));
    finish_request(skua_mq_isend(&(skua_send){ pair->to_b, .data = source + from, length }, &send),
                   &send);
    finish_request(SKUA_OK, &recv);
    expect_copy(from, to, length);
    finish_request(
        skua_iput(&(skua_rma){ { pair->to_b, 0, to }, source + from, .length = length }, &send),
        &send);
    expect_copy(from, to, length);
    finish_request(
        skua_iget(&(skua_rma){ { pair->to_b, 1, from }, target + to, .length = length }, &recv),
        &recv);
    expect_copy(from, to, length);
}

TEST(every_length_and_offset_near_a_threshold_arrives_exactly, PEERS)
{
    struct pair pair = pair_open();
    skua_mem *mem;
    skua_mem_opts opts = { sizeof opts, .flags = SKUA_MEM_USE_KEY };
    assert_ok(skua_mem_register(pair.b->ep, target, sizeof target, &opts, &mem));
    opts.key = 1;
    assert_ok(skua_mem_register(pair.b->ep, source, sizeof source, &opts, &mem));
    pattern_fill(source, sizeof source, 1);
    const struct ptl_link *link = pair.to_b->link;
    const size_t edges[] = {
        HEADERS,          SKUA_RMA_COPIED,  PTL_MIN_FRAME,
        (size_t)4 * KIB,  (size_t)32 * KIB, min_size(link->stream_frame, 64 * KIB + PTL_MIN_FRAME),
        link->eager_limit
    };
    for (size_t i = 0; i < COUNT_OF(edges); i++) {
        assert_true(edges[i] < EDGE_ROOM - 4 * GUARD);
        for (size_t length = edges[i] - HEADERS; length <= edges[i] + OFFSETS; length++)
            for (size_t from = 0; from < OFFSETS; from++)
                cross(&pair, from, GUARD + (from + length) % OFFSETS, length);
    }
}

/* ---- Millions ---- */

enum { MILLIONS = 2000000 };

static void queue_millions(void)
{
    join_job();
    skua_epaddr *peer = peer_at(!rank);
    skua_req *reqs = rank ? allocate(MILLIONS * sizeof *reqs) : nullptr;
    uint64_t *words = allocate(MILLIONS * sizeof *words);
    for (uint64_t i = 0; rank && i < MILLIONS; i++)
        assert_ok(skua_mq_irecv(
            me->ep, &(skua_recv){ exactly(peer, tag_of(10 + i)), &words[i], .capacity = 8 },
            &reqs[i]));
    swap_letters(peer, 1);
    /* First those that find their receives from the last on, and then the unexpected ones. */
    for (uint64_t n = 0; !rank && n < 2 * (uint64_t)MILLIONS; n++) {
        uint64_t i = n < MILLIONS ? MILLIONS - 1 - n : n - MILLIONS;
        assert_ok(skua_mq_send(&(skua_send){ peer, tag_of(10 + i), &i, .length = sizeof i }));
    }
    for (uint64_t i = MILLIONS, word; rank && i-- > 0;) {
        assert_ok(skua_mq_recv(
            me->ep, &(skua_recv){ exactly(peer, tag_of(10 + i)), &word, .capacity = 8 }, nullptr));
        assert_true(word == i && skua_mq_test(&reqs[i]) && words[i] == i);
    }
    free(reqs);
    free(words);
    leave_job();
}

TEST(millions_of_receives_and_messages_match_from_the_last, PROCESSES)
{
    run_ranks(2, queue_millions);
}

/* ---- A fast sender ---- */

static size_t flood_length;

static void flood_or_dawdle(void)
{
    static char bytes[20000];
    size_t count = min_size(MILLIONS, GIB / flood_length), most_held = 0;
    join_job();
    skua_epaddr *peer = peer_at(!rank);
    for (size_t i = 0; i < count; i++) {
        assert_ok(
            rank ? skua_mq_recv(
                       me->ep,
                       &(skua_recv){ exactly(peer, tag_of(i)), bytes, .capacity = flood_length },
                       nullptr)
                 : skua_mq_send(&(skua_send){ peer, tag_of(i), bytes, .length = flood_length }));
        /* A reader that polls for something else takes in whatever has come. */
        for (unsigned polls = 0; rank && flood_length > PTL_MIN_FRAME && polls < 8; polls++)
            skua_poll(me->ep);
        if (i % (count / 16))
            continue;
        struct mallinfo2 heap = mallinfo2();
        most_held = max_size(most_held, heap.uordblks + heap.hblkhd);
        if (rank)
            nap();
    }
    assert_in_range(most_held, 0, 160 * MIB);
    leave_job();
}

TEST(slow_reader_holds_back_a_fast_sender, PROCESSES)
{
    for (flood_length = 200; flood_length <= 20000; flood_length *= 100)
        run_ranks(2, flood_or_dawdle);
}
