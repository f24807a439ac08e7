/* Making and freeing windows, and finding the way to each rank's part. */
#include "adapters/ompi/osc/window.h"
#include <ompi/runtime/mpiruntime.h>
#include <search.h>
#include <sys/mman.h>

enum { MAX_WINDOWS = 1 << 16 };

/* Large buffers start near the top of a page, and a copy to a place just a few bytes further into
 * its page is an eighth slower. So an allocated part starts halfway down one. */
enum { STAGGER = 2 * KIB };

/* The controls of all windows share one allocation, which a neighbour maps once. */
static struct {
    opal_pointer_array_t slots;
    /* The endpoint's lock guards these. */
    skua_mem *controls;
    uint64_t serial;
} windows;

void windows_init(void)
{
    OBJ_CONSTRUCT(&windows.slots, opal_pointer_array_t);
    opal_pointer_array_init(&windows.slots, 0, MAX_WINDOWS, 64);
}

void windows_fini(void)
{
    if (windows.controls)
        skua_mem_free(windows.controls);
    windows.controls = nullptr;
    OBJ_DESTRUCT(&windows.slots);
}

/* ---- Reaching other ranks ---- */

bool window_is_near(ompi_communicator_t *comm, int rank)
{
    skua_epaddr *peer = pml_peer(comm, rank);
    return rank == comm->c_my_rank || (peer && strcmp(skua_epaddr_transport(peer), "shm") == 0);
}

skua_epaddr *window_peer(struct window *window, int rank)
{
    struct target *target = &window->targets[rank];
    if (likely(target->peer))
        return target->peer;
    target->peer = pml_connect_proc(ompi_group_peer_lookup(window->win->w_group, rank));
    return target->peer ? target->peer
                        : fail(nullptr, "no way to rank %d of a window: %s", rank, explanation());
}

static skua_err find_pointer(struct window *window, int rank, uint64_t key, uint64_t offset,
                             void **pointer)
{
    skua_remote at = { .peer = window_peer(window, rank), .key = key, .offset = offset };
    return at.peer ? skua_mem_pointer(&at, pointer) : SKUA_ERR_UNREACHABLE;
}

/* Threads that do this at the same time find the same. */
int window_map(struct window *window, int rank)
{
    struct target *target = &window->targets[rank];
    void *control = nullptr, *data = target->data;
    skua_err err = find_pointer(window, rank, target->card.control_key,
                                (size_t)target->card.slot * sizeof(struct control), &control);
    if (!err && window->win->w_flavor == MPI_WIN_FLAVOR_ALLOCATE)
        err = find_pointer(window, rank, target->card.key, target->card.start, &data);
    if (err)
        return pml_failure(err);
    target->control = control;
    target->data = data;
    target->reached = true;
    return MPI_SUCCESS;
}

/* ---- Our own part ---- */

static skua_err take_control(struct window *window, struct card *card)
{
    skua_err err = SKUA_OK;
    skua_ep_lock(pml.ep);
    if (!windows.controls)
        err = skua_mem_alloc(pml.ep, MAX_WINDOWS * sizeof(struct control), nullptr,
                             &windows.controls);
    card->serial = ++windows.serial;
    skua_ep_unlock(pml.ep);
    if (err)
        return err;
    card->slot = window->slot = opal_pointer_array_add(&windows.slots, window);
    if (card->slot < 0)
        return fail(SKUA_ERR_MEMORY, "a process can have at most %d windows", MAX_WINDOWS);
    card->control_key = skua_mem_key(windows.controls);
    memset((struct control *)skua_mem_base(windows.controls) + card->slot, 0,
           sizeof(struct control));
    return SKUA_OK;
}

/* Open MPI has a record of every process on this host. */
static bool has_neighbour(ompi_communicator_t *comm)
{
    for (int rank = 0; rank < ompi_comm_size(comm); rank++) {
        const ompi_proc_t *proc = ompi_group_peer_lookup_existing(comm->c_local_group, rank);
        if (rank != comm->c_my_rank && proc && OPAL_PROC_ON_LOCAL_NODE(proc->super.proc_flags) &&
            window_is_near(comm, rank))
            return true;
    }
    return false;
}

static skua_err register_memory(struct window *window, void *base, size_t size)
{
    skua_mem_opts opts = { .size = sizeof opts,
                           .flags = SKUA_MEM_NO_OWNER_ATOMICS,
                           .covers = window_is_dynamic(window) ? window_covers : nullptr,
                           .context = window };
    return size ? skua_mem_register(pml.ep, base, size, &opts, &window->memory) : SKUA_OK;
}

/* Memory that nobody maps needs no locked instruction for each element of an accumulate. */
static skua_err allocate_privately(struct window *window, size_t size)
{
    void *pages = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pages == MAP_FAILED)
        return fail(SKUA_ERR_MEMORY, "cannot allocate %zu bytes: %m", size);
    window->pages = pages;
    window->pages_size = size;
    return register_memory(window, pages, size);
}

static skua_err open_memory(struct window *window, void *base, size_t size,
                            ompi_communicator_t *comm)
{
    int flavor = window->win->w_flavor;
    if (flavor == MPI_WIN_FLAVOR_CREATE || flavor == MPI_WIN_FLAVOR_DYNAMIC)
        return register_memory(window, base, size);
    if (flavor == MPI_WIN_FLAVOR_SHARED && window->rank > 0)
        return SKUA_OK;
    size = max_size(size, 1);
    return has_neighbour(comm) ? skua_mem_alloc(pml.ep, size, nullptr, &window->memory)
                               : allocate_privately(window, size);
}

/* ---- Shared windows: all parts lie in rank 0's memory, in order ---- */

static uint64_t shared_span(const struct card *card)
{
    return card->on_own_pages ? round_up(card->size, (size_t)sysconf(_SC_PAGESIZE)) : card->size;
}

static int measure_shared(ompi_communicator_t *comm, opal_info_t *info, struct card *card,
                          size_t *size)
{
    int is_set;
    opal_info_get_bool(info, (char[]){ "alloc_shared_noncontig" }, &card->on_own_pages, &is_set);
    /* A double cannot overflow, and is exact for any sum that could be allocated. */
    double total = (double)shared_span(card);
    int error = comm->c_coll->coll_allreduce(MPI_IN_PLACE, &total, 1, MPI_DOUBLE, MPI_SUM, comm,
                                             comm->c_coll->coll_allreduce_module);
    *size = total < 0x1p53 ? (size_t)total : PTRDIFF_MAX;
    return error;
}

static int map_shared(struct window *window, ompi_communicator_t *comm)
{
    void *data = nullptr;
    skua_err err = find_pointer(window, 0, window->targets[0].card.key, 0, &data);
    if (!err && !data)
        err = fail(SKUA_ERR_MEMORY, "cannot map the memory of a shared window");
    int worst = pml_failure(err);
    int error = comm->c_coll->coll_allreduce(MPI_IN_PLACE, &worst, 1, MPI_INT, MPI_MAX, comm,
                                             comm->c_coll->coll_allreduce_module);
    if (error || worst || !data)
        return error ? error : worst;
    for (int rank = 0; rank < window->ranks; rank++) {
        window->targets[rank].data = data;
        data = (char *)data + shared_span(&window->targets[rank].card);
    }
    window->all_near = window->open_to_all = true;
    return MPI_SUCCESS;
}

/* MPI_PROC_NULL asks for the first part that is not empty. */
int window_shared_query(ompi_win_t *win, int rank, size_t *size, int *unit, void *base)
{
    struct window *window = window_of(win);
    if (!window_is_shared(window)) {
        *size = 0;
        return refuse(MPI_ERR_RMA_FLAVOR, "the window is not from MPI_Win_allocate_shared");
    }
    if (rank == MPI_PROC_NULL)
        for (rank = 0; rank < window->ranks - 1 && !window->targets[rank].card.size;)
            rank++;
    *size = window->targets[rank].card.size;
    *unit = window->targets[rank].card.unit;
    *(void **)base = window->targets[rank].data;
    return MPI_SUCCESS;
}

/* ---- The collective calls ---- */

/* Fails on every rank if any card tells of an error. */
static int exchange_cards(struct window *window, ompi_communicator_t *comm, const struct card *mine,
                          struct card *cards)
{
    int error = comm->c_coll->coll_allgather(mine, sizeof *mine, MPI_BYTE, cards, sizeof *mine,
                                             MPI_BYTE, comm, comm->c_coll->coll_allgather_module);
    window->all_near = window->win->w_flavor == MPI_WIN_FLAVOR_ALLOCATE;
    for (int rank = 0; rank < window->ranks && !error; rank++) {
        window->targets[rank].card = cards[rank];
        window->all_near &= cards[rank].next_is_near;
        error = cards[rank].error;
    }
    return error;
}

static int set_up(struct window *window, void *base, struct card card, ompi_communicator_t *comm,
                  opal_info_t *info, struct card *cards)
{
    bool shared = window_is_shared(window);
    size_t size = card.size;
    int error = shared ? measure_shared(comm, info, &card, &size) : MPI_SUCCESS;
    if (error)
        return error;
    card.start = window->win->w_flavor == MPI_WIN_FLAVOR_ALLOCATE ? STAGGER : 0;
    skua_err err = take_control(window, &card);
    card.error = pml_failure(err ? err : open_memory(window, base, card.start + size, comm));
    if (window->memory) {
        card.key = skua_mem_key(window->memory);
        card.address = (uintptr_t)skua_mem_base(window->memory) + card.start;
    }
    card.next_is_near = window_is_near(comm, (window->rank + 1) % window->ranks);
    if (!shared && !window_is_dynamic(window))
        window->targets[window->rank].data = (char *)card.address;
    error = exchange_cards(window, comm, &card, cards);
    return !error && shared ? map_shared(window, comm) : error;
}

static void destroy(struct window *window)
{
    if (window->memory)
        skua_mem_free(window->memory);
    if (window->pages)
        munmap(window->pages, window->pages_size);
    if (window->slot >= 0)
        opal_pointer_array_set_item(&windows.slots, window->slot, nullptr);
    tdestroy(window->attached, free);
    partners_forget(&window->access);
    partners_forget(&window->exposure);
    free(window);
}

int window_create(ompi_win_t *win, void **base, size_t size, int unit, ompi_communicator_t *comm,
                  opal_info_t *info, struct window **created)
{
    size_t ranks = (size_t)ompi_comm_size(comm);
    struct window *window = calloc(1, sizeof *window + ranks * sizeof(struct target));
    struct card *cards = calloc(ranks, sizeof *cards);
    if (!window || !cards) {
        free(window);
        free(cards);
        return MPI_ERR_NO_MEM;
    }
    *window =
        (struct window){ .win = win, .rank = comm->c_my_rank, .ranks = (int)ranks, .slot = -1 };
    if (window_is_dynamic(window))
        size = PTRDIFF_MAX;
    void *given = win->w_flavor == MPI_WIN_FLAVOR_CREATE ? *base : nullptr;
    int error =
        set_up(window, given, (struct card){ .size = size, .unit = unit }, comm, info, cards);
    free(cards);
    if (error) {
        destroy(window);
        return error;
    }
    if (win->w_flavor != MPI_WIN_FLAVOR_CREATE && !window_is_dynamic(window))
        *base = window->targets[window->rank].data;
    *created = window;
    return MPI_SUCCESS;
}

int window_free(ompi_win_t *win)
{
    struct window *window = window_of(win);
    window_flush_all(win);
    /* MPI_Finalize frees what is left after a barrier of its own, and in no common order. */
    bool finalizing = ompi_mpi_state >= OMPI_MPI_STATE_FINALIZE_PAST_COMM_SELF_DESTRUCT;
    int error = finalizing ? MPI_SUCCESS : window_barrier(window);
    /* After a death the others may still be using our part, so it stays. */
    if (!error)
        destroy(window);
    return error;
}
