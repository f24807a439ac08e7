/* mpi-bench's tests of windows, between two ranks. */
#ifndef BENCH_MPI_WINDOWS_H
#define BENCH_MPI_WINDOWS_H

#include "utils/bench/load.h"

/* By MPI_Win_create, not MPI_Win_allocate. */
extern bool windows_are_created;
extern const struct exposure window_memory;

void put_and_flush(const struct load *load, uint64_t count);
void get_and_flush(const struct load *load, uint64_t count);
void accumulate_and_flush(const struct load *load, uint64_t count);
void fetch_and_add(const struct load *load, uint64_t count);
void put_under_lock(const struct load *load, uint64_t count);
void put_between_fences(const struct load *load, uint64_t count);
void put_after_post(const struct load *load, uint64_t count);

#endif
