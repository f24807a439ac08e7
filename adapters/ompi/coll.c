/* Short collectives for ranks that outnumber their cores. There each step of a tree costs a turn of
 * every rank on the core, so Open MPI's flat algorithms, which have two steps, are the quicker. */
#include "adapters/ompi/pml.h"
#include <ompi/mca/coll/base/coll_base_functions.h>
#include <ompi/op/op.h>

enum {
    PRIORITY = 40, /* Above coll tuned. */
    FEWEST_RANKS = 5,
    SHORT_ALLREDUCE = 4 * KIB,
    SHORT_ALLTOALL = 512,
};

/* What is longer goes to the components beneath. */
typedef struct {
    mca_coll_base_module_t super;
    mca_coll_base_comm_coll_t beneath;
} flat_module;

static void let_go(flat_module *module)
{
    if (!module->super.base_data)
        return;
    OBJ_RELEASE(module->beneath.coll_allreduce_module);
    OBJ_RELEASE(module->beneath.coll_alltoall_module);
}

static OBJ_CLASS_INSTANCE(flat_module, mca_coll_base_module_t, nullptr, let_go);

static int allreduce(const void *out, void *in, int count, ompi_datatype_t *type, ompi_op_t *op,
                     ompi_communicator_t *comm, mca_coll_base_module_t *module)
{
    const mca_coll_base_comm_coll_t *beneath = &((flat_module *)module)->beneath;
    if ((size_t)count * type->super.size > SHORT_ALLREDUCE)
        return beneath->coll_allreduce(out, in, count, type, op, comm,
                                       beneath->coll_allreduce_module);
    return ompi_coll_base_allreduce_intra_basic_linear(out, in, count, type, op, comm, module);
}

static int alltoall(const void *out, int out_count, ompi_datatype_t *out_type, void *in,
                    int in_count, ompi_datatype_t *in_type, ompi_communicator_t *comm,
                    mca_coll_base_module_t *module)
{
    const mca_coll_base_comm_coll_t *beneath = &((flat_module *)module)->beneath;
    if ((size_t)in_count * in_type->super.size > SHORT_ALLTOALL)
        return beneath->coll_alltoall(out, out_count, out_type, in, in_count, in_type, comm,
                                      beneath->coll_alltoall_module);
    return ompi_coll_base_alltoall_intra_basic_linear(out, out_count, out_type, in, in_count,
                                                      in_type, comm, module);
}

/* Components are enabled from the lowest priority up, so the communicator has their functions. */
static int enable(mca_coll_base_module_t *module, ompi_communicator_t *comm)
{
    const mca_coll_base_comm_coll_t *beneath = comm->c_coll;
    if (!beneath->coll_allreduce_module || !beneath->coll_alltoall_module ||
        !(module->base_data = OBJ_NEW(mca_coll_base_comm_t)))
        return OMPI_ERR_NOT_AVAILABLE;
    OBJ_RETAIN(beneath->coll_allreduce_module);
    OBJ_RETAIN(beneath->coll_alltoall_module);
    ((flat_module *)module)->beneath = *beneath;
    return OMPI_SUCCESS;
}

static bool is_set(const char *framework, const char *component, const char *name)
{
    const bool *value = nullptr;
    int index = mca_base_var_find("ompi", framework, component, name);
    return index >= 0 && !mca_base_var_get_value(index, &value, nullptr, nullptr) && value &&
           *value;
}

/* A user who has chosen algorithms keeps them. */
static int init(UNUSED bool progress_threads, UNUSED bool threads)
{
    bool helps = pml.ep && is_set("mpi", nullptr, "oversubscribe") &&
                 !is_set("coll", "tuned", "use_dynamic_rules");
    return helps ? OMPI_SUCCESS : OMPI_ERR_NOT_AVAILABLE;
}

/* All ranks must choose alike, and only those of one job on one host are sure to be told alike. */
static bool is_one_crowd(ompi_communicator_t *comm)
{
    if (OMPI_COMM_IS_INTER(comm) || ompi_comm_size(comm) < FEWEST_RANKS ||
        ompi_group_have_remote_peers(comm->c_local_group))
        return false;
    for (int rank = 0; rank < ompi_comm_size(comm); rank++)
        if (ompi_comm_peer_lookup(comm, rank)->super.proc_name.jobid != OMPI_PROC_MY_NAME->jobid)
            return false;
    return true;
}

static mca_coll_base_module_t *query(ompi_communicator_t *comm, int *priority)
{
    flat_module *module = is_one_crowd(comm) ? OBJ_NEW(flat_module) : nullptr;
    if (!module)
        return nullptr;
    module->super.coll_module_enable = enable;
    module->super.coll_barrier = ompi_coll_base_barrier_intra_basic_linear;
    module->super.coll_allreduce = allreduce;
    module->super.coll_alltoall = alltoall;
    *priority = PRIORITY;
    return &module->super;
}

mca_coll_base_component_2_0_0_t mca_coll_skua_component = {
    .collm_version = { MCA_COLL_BASE_VERSION_2_0_0, COMPONENT_NAME },
    .collm_init_query = init,
    .collm_comm_query = query,
};
