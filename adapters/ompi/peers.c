/* From ranks to epaddrs. Addresses travel by Open MPI's own exchange, and are fetched on first use.
 */
#include "adapters/ompi/pml.h"
#include <ompi/mca/pml/base/base.h>
#include <ompi/proc/proc.h>
#include <opal/mca/pmix/pmix.h>

static char ADDRESS_KEY[] = "pml.skua.address";

int pml_publish_address(void)
{
    skua_addr addr;
    skua_ep_address(pml.ep, &addr);
    int error;
    OPAL_MODEX_SEND_STRING(error, OPAL_PMIX_GLOBAL, ADDRESS_KEY, &addr, sizeof addr);
    return error;
}

static bool fetch_address(ompi_proc_t *proc, skua_addr *addr)
{
    uint8_t *bytes = nullptr;
    int32_t size = 0;
    int error;
    OPAL_MODEX_RECV_STRING(error, ADDRESS_KEY, &proc->super.proc_name, &bytes, &size);
    bool found = error == OPAL_SUCCESS && size == sizeof *addr;
    if (found)
        memcpy(addr, bytes, sizeof *addr);
    free(bytes);
    return found;
}

/* A peer that has come and gone still has an epaddr, with the messages that it left. */
skua_epaddr *pml_connect_proc(ompi_proc_t *proc)
{
    void *_Atomic *known = (void *_Atomic *)&proc->proc_endpoints[OMPI_PROC_ENDPOINT_TAG_PML];
    skua_epaddr *peer = *known;
    skua_addr addr;
    if (peer)
        return peer;
    if (!fetch_address(proc, &addr))
        return fail(nullptr, "it published no Skua address; start it under skua-run too");
    skua_connect(pml.ep, &addr, &peer);
    if (peer)
        *known = peer;
    return peer;
}

skua_epaddr *pml_connect(ompi_communicator_t *comm, int rank)
{
    skua_epaddr *peer = pml_connect_proc(ompi_comm_peer_lookup(comm, rank));
    if (!peer)
        return fail(nullptr, "no way to rank %d of %s: %s", rank,
                    comm->c_name[0] ? comm->c_name : "a communicator", explanation());
    pml_peers(comm)[rank] = peer;
    return peer;
}

int pml_add_procs(ompi_proc_t **procs, size_t count)
{
    return mca_pml_base_pml_check_selected("skua", procs, count);
}

/* Only MPI_Finalize calls this, and it closes the endpoint next. */
int pml_del_procs(ompi_proc_t **procs, size_t count)
{
    for (size_t i = 0; i < count; i++)
        procs[i]->proc_endpoints[OMPI_PROC_ENDPOINT_TAG_PML] = nullptr;
    return OMPI_SUCCESS;
}

int pml_add_comm(ompi_communicator_t *comm)
{
    size_t size = (size_t)comm->c_remote_group->grp_proc_count;
    void *peers = calloc(size, sizeof *pml_peers(comm));
    comm->c_pml_comm = peers;
    return peers || !size ? OMPI_SUCCESS : OMPI_ERR_OUT_OF_RESOURCE;
}

int pml_del_comm(ompi_communicator_t *comm)
{
    free(comm->c_pml_comm);
    comm->c_pml_comm = nullptr;
    return OMPI_SUCCESS;
}
