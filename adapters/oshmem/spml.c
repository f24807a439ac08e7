/* The SPML component, which owns the endpoint and carries puts and gets. */
#include "adapters/oshmem/oshmem.h"
#include <ompi/mca/pml/pml.h>
#include <oshmem/mca/spml/base/base.h>

static int enable(UNUSED bool enable)
{
    return OSHMEM_SUCCESS;
}

/* A barrier follows, and then finalize. */
static int part(UNUSED struct oshmem_group_t *all, UNUSED size_t count)
{
    job.ending = true;
    return OSHMEM_SUCCESS;
}

/* A context holds nothing, but programs may compare their handles. */
static int create_context(UNUSED long options, shmem_ctx_t *context)
{
    *context = malloc(sizeof **context);
    return *context ? OSHMEM_SUCCESS : OSHMEM_ERR_OUT_OF_RESOURCE;
}

static void destroy_context(shmem_ctx_t context)
{
    rma_quiet(context);
    if (context != oshmem_ctx_default)
        free(context);
}

/* The basic collectives send messages. Open MPI's exchange of keys has tag 0 here. */
enum { COLLECTIVE_TAG = 1 };

static int send_message(void *buffer, size_t size, int pe, mca_spml_base_put_mode_t mode)
{
    return MCA_PML_CALL(send(buffer, size, MPI_BYTE, pe, COLLECTIVE_TAG,
                             (mca_pml_base_send_mode_t)mode, oshmem_comm_world));
}

static int receive_message(void *buffer, size_t size, int pe)
{
    return MCA_PML_CALL(
        recv(buffer, size, MPI_BYTE, pe, COLLECTIVE_TAG, oshmem_comm_world, MPI_STATUS_IGNORE));
}

static mca_spml_base_module_t module = {
    .spml_add_procs = job_meet,
    .spml_del_procs = part,
    .spml_enable = enable,
    .spml_register = segment_register,
    .spml_deregister = segment_deregister,
    .spml_oob_get_mkeys = mca_spml_base_oob_get_mkeys,
    .spml_ctx_create = create_context,
    .spml_ctx_destroy = destroy_context,
    .spml_put = rma_put,
    .spml_put_nb = rma_start_put,
    .spml_get = rma_get,
    .spml_get_nb = rma_start_get,
    .spml_recv = receive_message,
    .spml_send = send_message,
    .spml_wait = value_wait,
    .spml_wait_nb = mca_spml_base_wait_nb,
    .spml_test = value_test,
    .spml_fence = rma_fence,
    .spml_quiet = rma_quiet,
    .spml_rmkey_unpack = segment_learn,
    .spml_rmkey_free = mca_spml_base_rmkey_free,
    .spml_rmkey_ptr = segment_pointer,
    .spml_memuse_hook = mca_spml_base_memuse_hook,
    .spml_put_all_nb = rma_start_all_to_all,
    .self = &module,
};

static mca_spml_base_module_t *init(int *priority, UNUSED bool progress_threads,
                                    UNUSED bool threads)
{
    static typeof(*oshmem_ctx_default) default_context;
    if (!ending_precede_mpi() || !job_open())
        return nullptr;
    oshmem_ctx_default = &default_context;
    *priority = PRIORITY;
    return &module;
}

static int finalize(void)
{
    job_close();
    ending_spare_mpi();
    return OSHMEM_SUCCESS;
}

mca_spml_base_component_t mca_spml_skua_component = {
    .spmlm_version = { MCA_SPML_BASE_VERSION_2_0_0, COMPONENT_NAME },
    .spmlm_init = init,
    .spmlm_finalize = finalize,
};
