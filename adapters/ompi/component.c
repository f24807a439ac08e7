/* What Open MPI loads: the component, and the module that it offers. */
#include "adapters/ompi/request.h"
#include <ompi/mca/pml/base/pml_base_bsend.h>
#include <stdio.h>

/* Open MPI considers a PML that it does not know only when asked for it by name. */
enum { PRIORITY = 90 };

/* Every rank has passed a barrier, so what is still unsent was never going to be received. */
static const uint64_t CLOSE_TIMEOUT = UINT64_C(5000000000);

struct pml pml;

/* Open MPI yields when nothing reports an event. Skua does that itself, by what it measures. */
OUTLINE FLATTEN int pml_progress(void)
{
    skua_poll(pml.ep);
    if (unlikely(atomic_load_explicit(&pml.postponed, memory_order_relaxed)))
        requests_complete_postponed();
    return 1;
}

int pml_failure(skua_err err)
{
    if (err)
        log_line("%s", skua_last_error());
    return mpi_error(err);
}

static int enable(UNUSED bool enable)
{
    requests_init();
    waits_install();
    return OMPI_SUCCESS;
}

static int dump(UNUSED ompi_communicator_t *comm, UNUSED int verbose)
{
    return OMPI_ERR_NOT_SUPPORTED;
}

static mca_pml_base_module_t module = {
    .pml_add_procs = pml_add_procs,
    .pml_del_procs = pml_del_procs,
    .pml_enable = enable,
    .pml_progress = pml_progress,
    .pml_add_comm = pml_add_comm,
    .pml_del_comm = pml_del_comm,
    .pml_irecv_init = pml_irecv_init,
    .pml_irecv = pml_irecv,
    .pml_recv = pml_recv,
    .pml_isend_init = pml_isend_init,
    .pml_isend = pml_isend,
    .pml_send = pml_send,
    .pml_iprobe = pml_iprobe,
    .pml_probe = pml_probe,
    .pml_start = pml_start,
    .pml_improbe = pml_improbe,
    .pml_mprobe = pml_mprobe,
    .pml_imrecv = pml_imrecv,
    .pml_mrecv = pml_mrecv,
    .pml_dump = dump,
    .pml_max_contextid = INT_MAX,
    .pml_max_tag = INT_MAX,
};

static long number_in(const char *variable)
{
    const char *text = getenv(variable);
    return text ? strtol(text, nullptr, 10) : 0;
}

/* Spawned ranks go wherever the allocation has room, but mpirun tells only the job's hosts and the
 * allocation's slots. Slots beyond what this host could hold are taken to be elsewhere. */
static bool allocation_is_one_host(void)
{
    long slots = number_in("OMPI_UNIVERSE_SIZE");
    return number_in("OMPI_MCA_orte_num_nodes") == 1 &&
           (slots <= number_in("OMPI_COMM_WORLD_LOCAL_SIZE") ||
            slots <= sysconf(_SC_NPROCESSORS_CONF));
}

static void on_error(UNUSED void *context, UNUSED skua_epaddr *peer, skua_err err)
{
    pml.losses++;
    if (err != SKUA_ERR_CLOSED)
        log_line("%s", skua_last_error());
}

/* For skua-info --pending; see pml_tag and pml_match. */
static void describe_tag(skua_tag tag, skua_tag mask, char *text, size_t size)
{
    if (tag.high & WINDOW_TAG) {
        snprintf(text, size, "a window's synchronisation");
        return;
    }
    char source[32] = "any source", kind[32] = "any tag";
    int mpi_tag = (int)(uint32_t)tag.low;
    if (mask.low >> 32)
        snprintf(source, sizeof source, "source %d", (int)(tag.low >> 32));
    if (mpi_tag < 0)
        snprintf(kind, sizeof kind, "a collective");
    else if ((uint32_t)mask.low == UINT32_MAX)
        snprintf(kind, sizeof kind, "tag %d", mpi_tag);
    snprintf(text, size, "communicator %u, %s, %s", tag.high, source, kind);
}

static mca_pml_base_module_t *init(int *priority, UNUSED bool progress_threads, bool mpi_threads)
{
    skua_ep_opts opts = {
        .size = sizeof opts,
        .one_host = allocation_is_one_host(),
        .on_error = on_error,
        .describe_tag = describe_tag,
    };
    if (pml_failure(skua_ep_open(&opts, &pml.ep)))
        return nullptr;
    if (pml_publish_address() != OMPI_SUCCESS ||
        mca_pml_base_bsend_init(mpi_threads) != OMPI_SUCCESS) {
        skua_ep_close(pml.ep, 0);
        return nullptr;
    }
    *priority = PRIORITY;
    return &module;
}

static int finalize(void)
{
    opal_progress_unregister(pml_progress);
    pml_failure(skua_ep_close(pml.ep, CLOSE_TIMEOUT));
    mca_pml_base_bsend_fini();
    if (pml.requests.size) {
        waits_uninstall();
        requests_fini();
    }
    pml = (struct pml){};
    return OMPI_SUCCESS;
}

mca_pml_base_component_t mca_pml_skua_component = {
    .pmlm_version = { MCA_PML_BASE_VERSION_2_0_0, COMPONENT_NAME },
    .pmlm_init = init,
    .pmlm_finalize = finalize,
};
