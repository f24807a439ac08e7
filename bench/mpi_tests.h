/* mpi-bench's tests of messages and collectives. */
#ifndef BENCH_MPI_TESTS_H
#define BENCH_MPI_TESTS_H

#include "utils/bench/load.h"

enum { DEEP_QUEUE = 8000, TAG_DATA = DEEP_QUEUE, TAG_SIGNAL, USAGE_ERROR = 2 };

/* mpi_pairs.c */
void ping_pong(const struct load *load, uint64_t count);
void fresh_ping_pong(const struct load *load, uint64_t count);
void stream(const struct load *load, uint64_t count);
void stream_from_any(const struct load *load, uint64_t count);
void stream_unexpected(const struct load *load, uint64_t count);
void exchange(const struct load *load, uint64_t count);
void match_out_of_order(const struct load *load, uint64_t count);
void search_backlog(const struct load *load, uint64_t count);
void overlap_sending(const struct load *load, uint64_t count);
void overlap_receiving(const struct load *load, uint64_t count);
void stream_small_blocks(const struct load *load, uint64_t count);
void stream_large_blocks(const struct load *load, uint64_t count);
void timed_ping_pong(const struct load *load, uint64_t count);
double latency_99th_percentile(void);

/* mpi_threads.c */
void stream_in_threads(const struct load *load, uint64_t count);

/* mpi_crowd.c */
void barrier(const struct load *load, uint64_t count);
void broadcast(const struct load *load, uint64_t count);
void allgather(const struct load *load, uint64_t count);
void allreduce(const struct load *load, uint64_t count);
void alltoall(const struct load *load, uint64_t count);
void serve_any_source(const struct load *load, uint64_t count);
void ping_pong_in_crowd(const struct load *load, uint64_t count);

#endif
