/* What Open MPI loads for windows. */
#include "adapters/ompi/osc/window.h"

/* Above every component that comes with Open MPI. */
enum { PRIORITY = 150, DECLINE = -1 };

static const ompi_osc_base_module_t module = {
    .osc_win_shared_query = window_shared_query,
    .osc_win_attach = window_attach,
    .osc_win_detach = window_detach,
    .osc_free = window_free,
    .osc_put = window_put,
    .osc_get = window_get,
    .osc_accumulate = window_accumulate,
    .osc_compare_and_swap = window_compare_and_swap,
    .osc_fetch_and_op = window_fetch_and_op,
    .osc_get_accumulate = window_get_accumulate,
    .osc_rput = window_rput,
    .osc_rget = window_rget,
    .osc_raccumulate = window_raccumulate,
    .osc_rget_accumulate = window_rget_accumulate,
    .osc_fence = window_fence,
    .osc_start = window_start,
    .osc_complete = window_complete,
    .osc_post = window_post,
    .osc_wait = window_wait,
    .osc_test = window_test,
    .osc_lock = window_lock,
    .osc_unlock = window_unlock,
    .osc_lock_all = window_lock_all,
    .osc_unlock_all = window_unlock_all,
    .osc_sync = window_sync,
    .osc_flush = window_flush,
    .osc_flush_all = window_flush_all,
    .osc_flush_local = window_flush_local,
    .osc_flush_local_all = window_flush_local_all,
};

/* Open MPI has chosen its PML by now. */
static int init(UNUSED bool progress_threads, UNUSED bool mpi_threads)
{
    if (!pml.ep)
        return OMPI_ERR_NOT_AVAILABLE;
    windows_init();
    return OMPI_SUCCESS;
}

static int finalize(void)
{
    windows_fini();
    return OMPI_SUCCESS;
}

/* Ranks of one host that SKUA_DEVICES keeps off shared memory get their shared windows from Open
 * MPI's own component. */
static int query(UNUSED ompi_win_t *win, UNUSED void **base, UNUSED size_t size, UNUSED int unit,
                 ompi_communicator_t *comm, UNUSED opal_info_t *info, int flavor)
{
    if (flavor != MPI_WIN_FLAVOR_SHARED)
        return PRIORITY;
    if (ompi_group_have_remote_peers(comm->c_local_group))
        return refuse(OMPI_ERR_RMA_SHARED, "the ranks of a shared window must be on one host");
    int near = window_is_near(comm, 0);
    int error = comm->c_coll->coll_allreduce(MPI_IN_PLACE, &near, 1, MPI_INT, MPI_LAND, comm,
                                             comm->c_coll->coll_allreduce_module);
    return error ? OMPI_ERR_RMA_SHARED : near ? PRIORITY : DECLINE;
}

static int select_for(ompi_win_t *win, void **base, size_t size, int unit,
                      ompi_communicator_t *comm, opal_info_t *info, UNUSED int flavor, int *model)
{
    struct window *window;
    int error = window_create(win, base, size, unit, comm, info, &window);
    if (error)
        return error;
    window->module = module;
    win->w_osc_module = &window->module;
    *model = MPI_WIN_UNIFIED;
    return OMPI_SUCCESS;
}

ompi_osc_base_component_t mca_osc_skua_component = {
    .osc_version = { OMPI_OSC_BASE_VERSION_3_0_0, COMPONENT_NAME },
    .osc_init = init,
    .osc_query = query,
    .osc_select = select_for,
    .osc_finalize = finalize,
};
