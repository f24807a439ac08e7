/* Messages between two ranks. */
#include "bench/mpi_tests.h"

#include <err.h>
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/compiler.h"

enum {
    SHUFFLE = 4943, /* A prime near DEEP_QUEUE over the golden ratio: its multiples scatter. */
    COMPUTED_BYTES_A_NANOSECOND = 10, /* So that it lasts about as long as a transfer. */
    SMALL_BLOCK = 8,
    LARGE_BLOCK = 1000,
};

static MPI_Request requests[DEEP_QUEUE];

static void send_one(const struct load *load, size_t index, int tag)
{
    MPI_Send(load->out + index * load->stride, (int)load->size, MPI_BYTE, !load->rank, tag,
             MPI_COMM_WORLD);
}

static void receive_one(const struct load *load)
{
    MPI_Recv(load->in, (int)load->size, MPI_BYTE, !load->rank, TAG_DATA, MPI_COMM_WORLD,
             MPI_STATUS_IGNORE);
}

static void start_sends(const struct load *load, MPI_Request *started)
{
    for (size_t i = 0; i < load->window; i++)
        MPI_Isend(load->out + i * load->stride, (int)load->size, MPI_BYTE, !load->rank, TAG_DATA,
                  MPI_COMM_WORLD, &started[i]);
}

static void start_receives(const struct load *load, int source)
{
    for (size_t i = 0; i < load->window; i++)
        MPI_Irecv(load->in + i * load->stride, (int)load->size, MPI_BYTE, source, TAG_DATA,
                  MPI_COMM_WORLD, &requests[i]);
}

static void finish(size_t count)
{
    MPI_Waitall((int)count, requests, MPI_STATUSES_IGNORE);
}

static void signal_rank(const struct load *load, int rank)
{
    if (load->rank == rank)
        MPI_Recv(nullptr, 0, MPI_BYTE, !rank, TAG_SIGNAL, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    else
        MPI_Send(nullptr, 0, MPI_BYTE, rank, TAG_SIGNAL, MPI_COMM_WORLD);
}

void ping_pong(const struct load *load, uint64_t count)
{
    for (; count; count--) {
        if (load->rank == 1)
            receive_one(load);
        send_one(load, 0, TAG_DATA);
        if (load->rank == 0)
            receive_one(load);
    }
}

/* Writing is part of the time. The last message is the one that is checked in full. */
static void send_fresh(const struct load *load, uint64_t left)
{
    if (left)
        memset(load->out, (unsigned char)left, load->size);
    else
        load_fill(load);
    send_one(load, 0, TAG_DATA);
}

static void receive_fresh(const struct load *load, uint64_t left)
{
    receive_one(load);
    if (left && load->size && load->in[load->size - 1] != (unsigned char)left)
        errx(EXIT_FAILURE, "fresh, %zu bytes: rank %d received wrong data", load->size, load->rank);
}

void fresh_ping_pong(const struct load *load, uint64_t count)
{
    while (count--) {
        if (load->rank == 1)
            receive_fresh(load, count);
        send_fresh(load, count);
        if (load->rank == 0)
            receive_fresh(load, count);
    }
}

static void stream_from(const struct load *load, uint64_t count, int source)
{
    for (; count; count--) {
        if (load->rank == 0)
            start_sends(load, requests);
        else
            start_receives(load, source);
        finish(load->window);
        signal_rank(load, 0);
    }
}

void stream(const struct load *load, uint64_t count)
{
    stream_from(load, count, 0);
}

void stream_from_any(const struct load *load, uint64_t count)
{
    stream_from(load, count, MPI_ANY_SOURCE);
}

/* The signal follows the messages, so they have all arrived before the first receive. */
void stream_unexpected(const struct load *load, uint64_t count)
{
    for (; count; count--) {
        if (load->rank == 0)
            start_sends(load, requests);
        signal_rank(load, 1);
        if (load->rank == 1)
            start_receives(load, 0);
        finish(load->window);
        signal_rank(load, 0);
    }
}

void exchange(const struct load *load, uint64_t count)
{
    for (; count; count--) {
        start_receives(load, !load->rank);
        start_sends(load, requests + load->window);
        finish(2 * load->window);
    }
}

/* ---- Deep queues, in which each message has its number for a tag ---- */

static size_t next_scattered(const struct load *load, size_t tag, size_t step)
{
    return tag + step < load->window ? tag + step : tag + step - load->window;
}

static void start_numbered_receive(const struct load *load, size_t tag)
{
    MPI_Irecv(load->in + tag * load->stride, (int)load->size, MPI_BYTE, 0, (int)tag, MPI_COMM_WORLD,
              &requests[tag]);
}

void match_out_of_order(const struct load *load, uint64_t count)
{
    size_t step = max_size(SHUFFLE % load->window, 1);
    for (; count; count--) {
        for (size_t tag = 0; load->rank == 1 && tag < load->window; tag++)
            start_numbered_receive(load, tag);
        signal_rank(load, 0);
        if (load->rank == 1) {
            finish(load->window);
            continue;
        }
        for (size_t sent = 0, tag = 0; sent < load->window; sent++) {
            tag = next_scattered(load, tag, step);
            send_one(load, tag, (int)tag);
        }
    }
    signal_rank(load, 0);
}

void search_backlog(const struct load *load, uint64_t count)
{
    size_t step = max_size(SHUFFLE % load->window, 1);
    for (; count; count--) {
        for (size_t tag = 0; load->rank == 0 && tag < load->window; tag++)
            MPI_Isend(load->out + tag * load->stride, (int)load->size, MPI_BYTE, 1, (int)tag,
                      MPI_COMM_WORLD, &requests[tag]);
        signal_rank(load, 1);
        for (size_t posted = 0, tag = 0; load->rank == 1 && posted < load->window; posted++) {
            tag = next_scattered(load, tag, step);
            start_numbered_receive(load, tag);
        }
        finish(load->window);
        signal_rank(load, 0);
    }
}

/* ---- The slowest round trips ---- */

static nsec_t *trips;
static size_t trip_count;

void timed_ping_pong(const struct load *load, uint64_t count)
{
    if (!(trips = reallocarray(trips, count, sizeof *trips)))
        err(EXIT_FAILURE, "cannot keep the time of each trip");
    explicit_bzero(trips, count * sizeof *trips);
    nsec_t start = clock_now();
    for (trip_count = 0; trip_count < count; trip_count++) {
        ping_pong(load, 1);
        if (load->rank == 0)
            start += trips[trip_count] = clock_now() - start;
    }
}

static int by_time(const void *left, const void *right)
{
    nsec_t a = *(const nsec_t *)left, b = *(const nsec_t *)right;
    return (a > b) - (a < b);
}

double latency_99th_percentile(void)
{
    qsort(trips, trip_count, sizeof *trips, by_time);
    size_t at = trip_count * 99 / 100;
    return (double)trips[at] / 2;
}

/* ---- One rank computes between starting its part and waiting for it ---- */

static void overlap(const struct load *load, uint64_t count, int busy_rank)
{
    for (; count; count--) {
        if (load->rank == 1)
            start_receives(load, 0);
        signal_rank(load, 0);
        if (load->rank == 0)
            start_sends(load, requests);
        nsec_t until = clock_now() + load->size / COMPUTED_BYTES_A_NANOSECOND;
        while (load->rank == busy_rank && clock_now() < until)
            continue;
        finish(load->window);
    }
    signal_rank(load, 0);
}

void overlap_sending(const struct load *load, uint64_t count)
{
    overlap(load, count, 0);
}

void overlap_receiving(const struct load *load, uint64_t count)
{
    overlap(load, count, 1);
}

/* ---- Strided data: the even blocks of a buffer are one message, and the odd ones another ---- */

static void stream_blocks(const struct load *load, uint64_t count, size_t block)
{
    if (load->size % (2 * block))
        errx(USAGE_ERROR, "%s needs a multiple of %zu bytes", load->test->name, 2 * block);
    MPI_Datatype half;
    MPI_Type_vector((int)(load->size / (2 * block)), (int)block, (int)(2 * block), MPI_BYTE, &half);
    MPI_Type_commit(&half);
    for (; count; count--) {
        for (size_t i = 0; i < 2 * load->window; i++) {
            size_t at = i / 2 * load->stride + i % 2 * block;
            if (load->rank == 0)
                MPI_Isend(load->out + at, 1, half, 1, TAG_DATA, MPI_COMM_WORLD, &requests[i]);
            else
                MPI_Irecv(load->in + at, 1, half, 0, TAG_DATA, MPI_COMM_WORLD, &requests[i]);
        }
        finish(2 * load->window);
        signal_rank(load, 0);
    }
    MPI_Type_free(&half);
}

void stream_small_blocks(const struct load *load, uint64_t count)
{
    stream_blocks(load, count, SMALL_BLOCK);
}

void stream_large_blocks(const struct load *load, uint64_t count)
{
    stream_blocks(load, count, LARGE_BLOCK);
}
