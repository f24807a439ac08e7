/* Point-to-point messages, round a ring. */
#include "test/mpi/suite.h"

typedef int blocking_send(const void *, int, MPI_Datatype, int, int, MPI_Comm);
typedef int request_send(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);

enum { MODES = 4, SIZES = COUNT_OF(sizes), BSEND_ROOM = 3 * LARGE };

/* A message to the next rank and one from the previous, which its tag stamps. */
struct hop {
    int size, tag;
    void *out, *in;
    MPI_Request send, recv;
};

static struct hop hop_make(int size, int tag)
{
    return (struct hop){ size,
                         tag,
                         stamped((size_t)size, tag + rank),
                         blank((size_t)size),
                         MPI_REQUEST_NULL,
                         MPI_REQUEST_NULL };
}

static void hop_isend(struct hop *hop, request_send *send)
{
    send(hop->out, hop->size, MPI_BYTE, next, hop->tag, comm, &hop->send);
}

static void hop_irecv(struct hop *hop, int source, int tag)
{
    MPI_Irecv(hop->in, hop->size, MPI_BYTE, source, tag, comm, &hop->recv);
}

static void hop_finish(struct hop *hop)
{
    MPI_Status status;
    MPI_Wait(&hop->recv, &status);
    assert_status(&status, previous, hop->tag, hop->size);
    consume(hop->in, (size_t)hop->size, hop->tag + previous);
    MPI_Wait(&hop->send, MPI_STATUS_IGNORE);
    free(hop->out);
}

static void attach_buffer(void)
{
    MPI_Buffer_attach(blank(BSEND_ROOM), BSEND_ROOM);
}

static void detach_buffer(void)
{
    void *buffer;
    int size;
    MPI_Buffer_detach(&buffer, &size);
    assert_int_equal(size, BSEND_ROOM);
    explicit_bzero(buffer, BSEND_ROOM);
    free(buffer);
}

TEST(p2p, every_send_mode_carries_every_size)
{
    blocking_send *const blocking[MODES] = { MPI_Send, MPI_Ssend, MPI_Rsend, MPI_Bsend };
    request_send *const immediate[MODES] = { MPI_Isend, MPI_Issend, MPI_Irsend, MPI_Ibsend };
    attach_buffer();
    for (int i = 0; i < 2 * MODES * SIZES; i++) {
        struct hop hop = hop_make(sizes[i % SIZES], i);
        int mode = i / SIZES;
        hop_irecv(&hop, previous, i);
        MPI_Barrier(comm);
        if (mode < MODES) {
            blocking[mode](hop.out, hop.size, MPI_BYTE, next, i, comm);
        } else {
            hop_isend(&hop, immediate[mode - MODES]);
            MPI_Wait(&hop.send, MPI_STATUS_IGNORE);
        }
        memset(hop.out, 0, (size_t)hop.size);
        hop_finish(&hop);
    }
    detach_buffer();
}

TEST(p2p, buffered_send_needs_no_receive)
{
    struct hop hops[SIZES];
    attach_buffer();
    for (int i = 0; i < SIZES; i++) {
        hops[i] = hop_make(sizes[i], i);
        MPI_Bsend(hops[i].out, sizes[i], MPI_BYTE, next, i, comm);
        memset(hops[i].out, 0, (size_t)sizes[i]);
    }
    MPI_Barrier(comm);
    for (int i = 0; i < SIZES; i++)
        hop_irecv(&hops[i], MPI_ANY_SOURCE, MPI_ANY_TAG);
    detach_buffer();
    for (int i = 0; i < SIZES; i++)
        hop_finish(&hops[i]);
}

TEST(p2p, buffered_send_without_room_is_an_error)
{
    void *bytes = blank(2 * BSEND_ROOM);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    attach_buffer();
    assert_int_not_equal(MPI_Bsend(bytes, 2 * BSEND_ROOM, MPI_BYTE, next, 0, comm), MPI_SUCCESS);
    detach_buffer();
    free(bytes);
}

TEST(p2p, synchronous_send_waits_for_its_receive)
{
    for (int i = 0; i < SIZES; i++) {
        struct hop hop = hop_make(sizes[i], i);
        hop_isend(&hop, MPI_Issend);
        MPI_Probe(previous, i, comm, MPI_STATUS_IGNORE);
        MPI_Barrier(comm);
        int done;
        MPI_Test(&hop.send, &done, MPI_STATUS_IGNORE);
        assert_false(done);
        MPI_Barrier(comm);
        hop_irecv(&hop, previous, i);
        hop_finish(&hop);
    }
}

TEST(p2p, order_holds_across_sizes_and_wildcards)
{
    enum { COUNT = 4 * SIZES };
    struct hop hops[COUNT];
    for (int i = 0; i < COUNT; i++) {
        hops[i] = hop_make(sizes[i * 5 % SIZES], i / 3);
        hop_isend(&hops[i], i % 5 ? MPI_Isend : MPI_Issend);
    }
    for (int i = 0; i < COUNT; i++)
        hop_irecv(&hops[i], i & 1 ? previous : MPI_ANY_SOURCE, i & 2 ? i / 3 : MPI_ANY_TAG);
    for (int i = 0; i < COUNT; i++)
        hop_finish(&hops[i]);
}

TEST(p2p, deep_queues_match_out_of_order)
{
    enum { COUNT = 3001 };
    static struct hop hops[COUNT];
    for (int early = 0; early < 2; early++) {
        for (int i = 0; i < COUNT; i++)
            hops[i] = hop_make(i % 300, i);
        for (int phase = 0; phase < 2; phase++) {
            for (int i = 0; i < COUNT; i++) {
                if (phase == early)
                    hop_isend(&hops[i * 7 % COUNT], MPI_Isend);
                else
                    hop_irecv(&hops[i], i % 3 ? previous : MPI_ANY_SOURCE, i);
            }
            MPI_Barrier(comm);
        }
        for (int i = 0; i < COUNT; i++)
            hop_finish(&hops[i]);
    }
}

TEST(p2p, wildcards_see_neither_other_communicators_nor_collectives)
{
    int *highest_tag, found;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &highest_tag, &found);
    assert_true(found && *highest_tag >= 32767);
    MPI_Request wild;
    MPI_Status status;
    MPI_Comm other;
    MPI_Irecv(nullptr, 0, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &wild);
    MPI_Comm_dup(comm, &other);
    exchange_all_sizes(other, next, previous);
    MPI_Comm_free(&other);
    MPI_Test(&wild, &found, MPI_STATUS_IGNORE);
    assert_false(found);
    MPI_Barrier(comm);
    MPI_Send(nullptr, 0, MPI_BYTE, next, *highest_tag, comm);
    MPI_Wait(&wild, &status);
    assert_status(&status, previous, *highest_tag, 0);
}

TEST(p2p, self_and_null_ranks_work)
{
    MPI_Status status;
    exchange_all_sizes(MPI_COMM_SELF, 0, 0);
    exchange_all_sizes(comm, rank, rank);
    MPI_Send(nullptr, 0, MPI_BYTE, MPI_PROC_NULL, 0, comm);
    MPI_Recv(nullptr, 0, MPI_BYTE, MPI_PROC_NULL, 0, comm, &status);
    assert_status(&status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
}

TEST(p2p, persistent_requests_restart)
{
    request_send *const init[MODES] = { MPI_Send_init, MPI_Ssend_init, MPI_Rsend_init,
                                        MPI_Bsend_init };
    attach_buffer();
    for (int i = 0; i < MODES * SIZES; i++) {
        struct hop hop = hop_make(sizes[i % SIZES], i);
        size_t size = (size_t)hop.size;
        MPI_Status status;
        hop_isend(&hop, init[i / SIZES]);
        MPI_Recv_init(hop.in, hop.size, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &hop.recv);
        MPI_Wait(&hop.recv, &status);
        assert_status(&status, MPI_ANY_SOURCE, MPI_ANY_TAG, 0);
        for (uint64_t round = 0; round < 3; round++) {
            pattern_fill(hop.out, size, round);
            MPI_Start(&hop.recv);
            MPI_Barrier(comm);
            MPI_Startall(1, &hop.send);
            MPI_Wait(&hop.send, MPI_STATUS_IGNORE);
            MPI_Wait(&hop.recv, &status);
            assert_status(&status, previous, i, hop.size);
            assert_int_equal(pattern_span(hop.in, size, round), size);
        }
        MPI_Request_free(&hop.send);
        MPI_Request_free(&hop.recv);
        free(hop.out);
        free(hop.in);
    }
    detach_buffer();
}

TEST(p2p, persistent_buffered_send_restarts_before_it_is_received)
{
    enum { SIZE = 300001, ROUNDS = 3 };
    void *out = blank(SIZE);
    MPI_Request send;
    attach_buffer();
    MPI_Bsend_init(out, SIZE, MPI_BYTE, next, 0, comm, &send);
    for (uint64_t round = 0; round < ROUNDS; round++) {
        pattern_fill(out, SIZE, round);
        MPI_Start(&send);
        MPI_Wait(&send, MPI_STATUS_IGNORE);
    }
    MPI_Request_free(&send);
    free(out);
    MPI_Barrier(comm);
    for (int round = 0; round < ROUNDS; round++) {
        void *in = blank(SIZE);
        MPI_Recv(in, SIZE, MPI_BYTE, previous, 0, comm, MPI_STATUS_IGNORE);
        consume(in, SIZE, round);
    }
    detach_buffer();
}

TEST(p2p, probes_describe_without_taking)
{
    for (int i = 0; i < SIZES; i++) {
        struct hop hop = hop_make(sizes[i], i);
        MPI_Status status;
        int found = 0;
        hop_isend(&hop, MPI_Isend);
        while (i % 2 && !found)
            MPI_Iprobe(previous, MPI_ANY_TAG, comm, &found, MPI_STATUS_IGNORE);
        MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &status);
        assert_envelope(&status, previous, i, hop.size);
        MPI_Iprobe(previous, i, comm, &found, &status);
        assert_true(found);
        assert_envelope(&status, previous, i, hop.size);
        MPI_Iprobe(previous, SIZES, comm, &found, &status);
        assert_false(found);
        hop_irecv(&hop, previous, i);
        hop_finish(&hop);
    }
}

TEST(p2p, matched_probes_take_their_message)
{
    for (int i = 0; i < SIZES; i++) {
        struct hop first = hop_make(sizes[i], 1), second = hop_make(sizes[i], 2);
        MPI_Message messages[2];
        MPI_Status status;
        hop_isend(&first, MPI_Issend);
        hop_isend(&second, MPI_Isend);
        MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &messages[0], &status);
        assert_envelope(&status, previous, 1, sizes[i]);
        for (int found = 0; !found;)
            MPI_Improbe(previous, MPI_ANY_TAG, comm, &found, &messages[1], &status);
        assert_envelope(&status, previous, 2, sizes[i]);

        MPI_Imrecv(second.in, sizes[i], MPI_BYTE, &messages[1], &second.recv);
        MPI_Mrecv(first.in, sizes[i], MPI_BYTE, &messages[0], &status);
        assert_true(messages[0] == MPI_MESSAGE_NULL && messages[1] == MPI_MESSAGE_NULL);
        assert_status(&status, previous, 1, sizes[i]);
        consume(first.in, (size_t)sizes[i], 1 + previous);
        hop_finish(&second);
        MPI_Wait(&first.send, MPI_STATUS_IGNORE);
        free(first.out);
    }
}

static bool cancel(MPI_Request *request)
{
    MPI_Status status;
    int cancelled;
    MPI_Cancel(request);
    MPI_Wait(request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    return cancelled;
}

TEST(p2p, cancel_withdraws_only_an_unmatched_receive)
{
    struct hop hop = hop_make(LARGE, 1);
    hop_irecv(&hop, MPI_ANY_SOURCE, 1);
    assert_true(cancel(&hop.recv));
    MPI_Recv_init(hop.in, LARGE, MPI_BYTE, previous, 1, comm, &hop.recv);
    MPI_Start(&hop.recv);
    assert_true(cancel(&hop.recv));
    MPI_Barrier(comm);

    hop_isend(&hop, MPI_Isend);
    MPI_Probe(previous, 1, comm, MPI_STATUS_IGNORE);
    MPI_Start(&hop.recv);
    assert_false(cancel(&hop.recv));
    assert_false(cancel(&hop.send));
    MPI_Request_free(&hop.recv);
    consume(hop.in, LARGE, 1 + previous);
    free(hop.out);
}

TEST(p2p, freed_requests_still_complete)
{
    for (int i = 0; i < 2 * SIZES; i++) {
        struct hop freed = hop_make(sizes[i / 2], 1), kept = hop_make(sizes[i / 2], 2);
        hop_irecv(&freed, previous, 1);
        MPI_Request_free(&freed.recv);
        hop_isend(&freed, i % 2 ? MPI_Isend : MPI_Issend);
        MPI_Request_free(&freed.send);
        hop_isend(&kept, MPI_Isend);
        MPI_Request_free(&kept.send);
        hop_irecv(&kept, previous, 2);
        /* Nothing but the bytes themselves can tell that a freed receive is over. */
        for (int found; pattern_span(freed.in, (size_t)freed.size, 1 + (uint64_t)previous) <
                        (size_t)freed.size;)
            MPI_Iprobe(previous, 3, comm, &found, MPI_STATUS_IGNORE);
        MPI_Wait(&kept.recv, MPI_STATUS_IGNORE);
        MPI_Barrier(comm);
        consume(kept.in, (size_t)kept.size, 2 + previous);
        consume(freed.in, (size_t)freed.size, 1 + previous);
        free(kept.out);
        free(freed.out);
    }
}

TEST(p2p, requests_outlive_their_communicator)
{
    MPI_Comm original = comm;
    struct hop hop = hop_make(LARGE, 1);
    MPI_Comm_dup(original, &comm);
    hop_irecv(&hop, MPI_ANY_SOURCE, 1);
    hop_isend(&hop, MPI_Isend);
    MPI_Comm_free(&comm);
    comm = original;
    hop_finish(&hop);
}

TEST(p2p, truncation_is_an_error_and_stays_in_bounds)
{
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    for (int i = 3; i < 3 * SIZES; i++) {
        struct hop hop = hop_make(sizes[i / 3], i);
        int room = hop.size / 2, code;
        MPI_Status status;
        MPI_Message message;
        hop_isend(&hop, MPI_Isend);
        if (i % 3 == 0) {
            code = MPI_Recv(hop.in, room, MPI_BYTE, previous, i, comm, &status);
        } else if (i % 3 == 1) {
            MPI_Irecv(hop.in, room, MPI_BYTE, previous, i, comm, &hop.recv);
            code = MPI_Wait(&hop.recv, &status);
        } else {
            MPI_Mprobe(previous, i, comm, &message, &status);
            code = MPI_Mrecv(hop.in, room, MPI_BYTE, &message, &status);
        }
        assert_class(code, MPI_ERR_TRUNCATE);
        assert_int_equal(status.MPI_SOURCE, previous);
        assert_int_equal(status.MPI_TAG, i);
        consume(hop.in, (size_t)room, i + previous);
        assert_int_equal(MPI_Wait(&hop.send, MPI_STATUS_IGNORE), MPI_SUCCESS);
        free(hop.out);
    }
}

/* Open MPI frees every request of a failed call whose status has an error, even a pending one. */
TEST(p2p, earlier_error_does_not_show_in_a_pending_request)
{
    enum { COUNT = 2 };
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Request requests[COUNT];
    int values[COUNT], index;
    for (int i = 0; i < COUNT; i++) {
        MPI_Irecv(nullptr, 0, MPI_INT, previous, i, comm, &requests[i]);
        MPI_Send(&rank, 1, MPI_INT, next, i, comm);
    }
    for (int i = 0; i < COUNT; i++)
        assert_class(MPI_Wait(&requests[i], MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE);

    for (int i = 0; i < COUNT; i++)
        MPI_Irecv(&values[i], i, MPI_INT, previous, i, comm, &requests[i]);
    MPI_Send(&rank, 1, MPI_INT, next, 0, comm);
    assert_class(MPI_Waitany(COUNT, requests, &index, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE);
    assert_true(requests[1] != MPI_REQUEST_NULL);
    MPI_Barrier(comm);
    MPI_Send(&rank, 1, MPI_INT, next, 1, comm);
    assert_int_equal(MPI_Wait(&requests[1], MPI_STATUS_IGNORE), MPI_SUCCESS);
    assert_int_equal(values[1], previous);
}

TEST(p2p, waitany_and_testsome_report_each_request_once)
{
    struct hop hops[SIZES];
    MPI_Request requests[2 * SIZES];
    for (int i = 0; i < SIZES; i++) {
        hops[i] = hop_make(sizes[i], i);
        hop_irecv(&hops[i], previous, i);
        hop_isend(&hops[i], MPI_Isend);
        requests[i] = hops[i].recv;
        requests[SIZES + i] = hops[i].send;
    }
    int indices[2 * SIZES], count = 0, total = 0;
    for (; total < SIZES; total++)
        MPI_Waitany(2 * SIZES, requests, indices, MPI_STATUS_IGNORE);
    while (count != MPI_UNDEFINED) {
        total += count;
        MPI_Testsome(2 * SIZES, requests, &count, indices, MPI_STATUSES_IGNORE);
    }
    assert_int_equal(total, 2 * SIZES);
    for (int i = 0; i < SIZES; i++) {
        consume(hops[i].in, (size_t)sizes[i], i + previous);
        free(hops[i].out);
    }
}
