#include "test/mpi/arena.h"

struct arena arena_open(int flavor, size_t size)
{
    struct arena arena = { .flavor = flavor, .size = size };
    MPI_Aint bytes = (MPI_Aint)size, start = 0;
    if (flavor == MPI_WIN_FLAVOR_ALLOCATE) {
        MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, comm, &arena.mine, &arena.win);
    } else if (flavor == MPI_WIN_FLAVOR_SHARED) {
        MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, comm, &arena.mine, &arena.win);
    } else if (flavor == MPI_WIN_FLAVOR_CREATE) {
        arena.mine = blank(size);
        MPI_Win_create(arena.mine, bytes, 1, MPI_INFO_NULL, comm, &arena.win);
    } else {
        arena.mine = blank(size);
        MPI_Win_create_dynamic(MPI_INFO_NULL, comm, &arena.win);
        MPI_Win_attach(arena.win, arena.mine, bytes);
        MPI_Get_address(arena.mine, &start);
    }
    memset(arena.mine, 0, size);
    arena.starts = blank((size_t)ranks * sizeof start);
    MPI_Allgather(&start, 1, MPI_AINT, arena.starts, 1, MPI_AINT, comm);
    return arena;
}

void arena_close(struct arena *arena)
{
    assert_int_equal(MPI_Win_free(&arena->win), MPI_SUCCESS);
    if (arena->flavor == MPI_WIN_FLAVOR_CREATE || arena->flavor == MPI_WIN_FLAVOR_DYNAMIC)
        free(arena->mine);
    free(arena->starts);
}

bool is_one_host(void)
{
    static int neighbours;
    if (!neighbours) {
        MPI_Comm host;
        MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
        MPI_Comm_size(host, &neighbours);
        MPI_Comm_free(&host);
    }
    return neighbours == ranks;
}

void on_each_flavor(void (*test)(struct arena *arena), size_t size)
{
    static const int flavors[] = { MPI_WIN_FLAVOR_ALLOCATE, MPI_WIN_FLAVOR_CREATE,
                                   MPI_WIN_FLAVOR_DYNAMIC, MPI_WIN_FLAVOR_SHARED };
    /* Without shared memory, shared windows are not Skua's. */
    const char *devices = getenv("SKUA_DEVICES");
    bool shared = is_one_host() && (!devices || strstr(devices, "shm"));
    for (size_t i = 0; i < COUNT_OF(flavors) - !shared; i++) {
        struct arena arena = arena_open(flavors[i], size);
        test(&arena);
        arena_close(&arena);
    }
}

void arena_settle(const struct arena *arena)
{
    MPI_Win_flush_all(arena->win);
    MPI_Win_sync(arena->win);
    MPI_Barrier(comm);
    MPI_Win_sync(arena->win);
}

int64_t fetch_and(MPI_Op op, int64_t operand, const struct arena *arena, int owner, size_t offset)
{
    int64_t old = -1;
    MPI_Fetch_and_op(&operand, &old, MPI_INT64_T, owner, at(arena, owner, offset), op, arena->win);
    MPI_Win_flush(owner, arena->win);
    return old;
}

int64_t get_word(const struct arena *arena, int owner, size_t offset)
{
    int64_t value = -1;
    MPI_Get(&value, 1, MPI_INT64_T, owner, at(arena, owner, offset), 1, MPI_INT64_T, arena->win);
    MPI_Win_flush(owner, arena->win);
    return value;
}

void put_word(int64_t value, const struct arena *arena, int owner, size_t offset)
{
    MPI_Put(&value, 1, MPI_INT64_T, owner, at(arena, owner, offset), 1, MPI_INT64_T, arena->win);
    MPI_Win_flush(owner, arena->win);
}

MPI_Group group_of(int count, const int *members)
{
    MPI_Group all, some;
    MPI_Comm_group(comm, &all);
    MPI_Group_incl(all, count, members, &some);
    MPI_Group_free(&all);
    return some;
}
