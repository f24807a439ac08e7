#include "bench/mpi_windows.h"

#include <err.h>
#include <mpi.h>
#include <stdlib.h>

enum { PAGE = 4096 };

bool windows_are_created;

static MPI_Win win;
static unsigned char *base;

static void *open_window(size_t size)
{
    if (!windows_are_created)
        MPI_Win_allocate((MPI_Aint)size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win);
    else if ((base = aligned_alloc(PAGE, size)))
        MPI_Win_create(base, (MPI_Aint)size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    return base;
}

static void close_window(void)
{
    MPI_Win_free(&win);
    if (windows_are_created)
        free(base);
}

const struct exposure window_memory = { open_window, close_window };

static void put(const struct load *load, size_t index)
{
    size_t at = index * load->stride;
    MPI_Put(load->out + at, (int)load->size, MPI_BYTE, !load->rank, load->in + at - base,
            (int)load->size, MPI_BYTE, win);
}

/* ---- With a target that waits in a barrier ---- */

static void begin(void)
{
    MPI_Win_lock_all(0, win);
}

static void end(void)
{
    MPI_Win_unlock_all(win);
    MPI_Barrier(MPI_COMM_WORLD);
}

void put_and_flush(const struct load *load, uint64_t count)
{
    for (begin(); count && load->rank == 0; count--) {
        for (size_t i = 0; i < load->window; i++)
            put(load, i);
        MPI_Win_flush(1, win);
    }
    end();
}

void get_and_flush(const struct load *load, uint64_t count)
{
    int size = (int)load->size;
    for (begin(); count && load->rank == 1; count--) {
        for (size_t i = 0, at = 0; i < load->window; i++, at += load->stride)
            MPI_Get(load->in + at, size, MPI_BYTE, 0, load->out + at - base, size, MPI_BYTE, win);
        MPI_Win_flush(0, win);
    }
    end();
}

static void accumulate(const struct load *load, const void *words)
{
    int length = (int)(load->size / sizeof(uint64_t));
    MPI_Accumulate(words, length, MPI_UINT64_T, 1, load->in - base, length, MPI_UINT64_T, MPI_SUM,
                   win);
    MPI_Win_flush(1, win);
}

/* Adds the message many times over, and then takes all but one away. */
void accumulate_and_flush(const struct load *load, uint64_t count)
{
    static uint64_t *excess;
    if (load->size < sizeof *excess || load->size & (load->size - 1))
        errx(EXIT_FAILURE, "accumulate needs a size that is a power of two, from 8 up");
    free(excess);
    if (!(excess = malloc(load->size)))
        err(EXIT_FAILURE, "cannot allocate %zu bytes", load->size);
    begin();
    if (load->rank == 0) {
        for (size_t i = 0; i < load->size / sizeof *excess; i++)
            excess[i] = ((const uint64_t *)load->out)[i] * (2 - count);
        for (; count; count--)
            accumulate(load, count > 1 ? (void *)load->out : excess);
    }
    end();
}

/* Adds 1 many times over, and then what is missing from the message. */
void fetch_and_add(const struct load *load, uint64_t count)
{
    uint64_t first = 0, fetched;
    begin();
    for (uint64_t i = 0; i <= count && load->rank == 0; i++) {
        uint64_t operand = i < count ? 1 : *(uint64_t *)load->out - first - count;
        MPI_Fetch_and_op(&operand, &fetched, MPI_UINT64_T, 1, load->in - base, MPI_SUM, win);
        MPI_Win_flush(1, win);
        first = i ? first : fetched;
        if (fetched != first + i)
            errx(EXIT_FAILURE, "fetchadd: rank 0 received wrong data");
    }
    end();
}

void put_under_lock(const struct load *load, uint64_t count)
{
    for (; count && load->rank == 0; count--) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win);
        put(load, 0);
        MPI_Win_unlock(1, win);
    }
    MPI_Barrier(MPI_COMM_WORLD);
}

/* ---- The ranks take turns, an epoch each ---- */

void put_between_fences(const struct load *load, uint64_t count)
{
    MPI_Win_fence(MPI_MODE_NOPRECEDE, win);
    for (uint64_t turn = 2 * count; turn; turn--) {
        if ((int)(turn % 2) == load->rank)
            put(load, 0);
        MPI_Win_fence(turn > 1 ? 0 : MPI_MODE_NOSUCCEED, win);
    }
}

void put_after_post(const struct load *load, uint64_t count)
{
    MPI_Group both, other;
    MPI_Comm_group(MPI_COMM_WORLD, &both);
    MPI_Group_excl(both, 1, &load->rank, &other);
    for (uint64_t turn = 2 * count; turn; turn--) {
        if ((int)(turn % 2) == load->rank) {
            MPI_Win_start(other, 0, win);
            put(load, 0);
            MPI_Win_complete(win);
        } else {
            MPI_Win_post(other, 0, win);
            MPI_Win_wait(win);
        }
    }
    MPI_Group_free(&other);
    MPI_Group_free(&both);
}
