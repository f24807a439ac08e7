/* Messages over 4 GiB, from rank 0 to rank 1. Only the receiver needs that much memory. */
#include "test/mpi/suite.h"

#include <sys/mman.h>

enum { BLOCK = MIB + 8, BLOCKS = 4100, MARK = 64 };
static const size_t total = (size_t)BLOCK * BLOCKS;

static char *map_zeros(size_t size)
{
    char *bytes = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    assert_ptr_not_equal(bytes, MAP_FAILED);
    return bytes;
}

static MPI_Datatype spaced_blocks(size_t spacing)
{
    MPI_Datatype block, spaced;
    MPI_Type_contiguous(BLOCK, MPI_BYTE, &block);
    MPI_Type_create_resized(block, 0, (MPI_Aint)spacing, &spaced);
    MPI_Type_commit(&spaced);
    MPI_Type_free(&block);
    return spaced;
}

/* The end of each block is marked with its number; the sender touches no other page. */
static void pass_blocks(char *bytes, size_t spacing, uint64_t first_stamp)
{
    MPI_Datatype type = spaced_blocks(spacing);
    char *marks = bytes + BLOCK - MARK;
    if (rank == 0) {
        for (size_t i = 0; i < BLOCKS; i++)
            pattern_fill(marks + i * spacing, MARK, first_stamp + i);
        MPI_Send(bytes, BLOCKS, type, 1, 0, comm);
    } else if (rank == 1) {
        MPI_Status statuses[2];
        MPI_Probe(0, 0, comm, &statuses[0]);
        MPI_Recv(bytes, BLOCKS, type, 0, 0, comm, &statuses[1]);
        for (size_t i = 0; i < COUNT_OF(statuses); i++) {
            MPI_Count count;
            MPI_Get_elements_x(&statuses[i], MPI_BYTE, &count);
            assert_int_equal(count, total);
        }
        for (size_t i = 0; i < BLOCKS; i++)
            assert_int_equal(pattern_span(marks + i * spacing, MARK, first_stamp + i), MARK);
    }
    MPI_Type_free(&type);
}

TEST(huge, messages_may_exceed_4_gib)
{
    size_t gap = 24, span = total + gap * BLOCKS;
    char *bytes = map_zeros(span);
    if (rank == 1)
        madvise(bytes, span, MADV_HUGEPAGE);
    pass_blocks(bytes, BLOCK, 0);
    pass_blocks(bytes, BLOCK + gap, BLOCKS);
    munmap(bytes, span);
}
