/* Open MPI's point-to-point layer (PML), on Skua's matched queue. */
#ifndef ADAPTERS_OMPI_PML_H
#define ADAPTERS_OMPI_PML_H

#include "base/error.h"
#include "base/pool.h"
#include <skua.h>
#include <stdatomic.h>

#include <ompi_config.h>

#include <ompi/communicator/communicator.h>
#include <ompi/datatype/ompi_datatype.h>
#include <ompi/mca/pml/pml.h>

#define COMPONENT_NAME            \
    .mca_component_name = "skua", \
    MCA_BASE_MAKE_VERSION(component, OMPI_MAJOR_VERSION, OMPI_MINOR_VERSION, OMPI_RELEASE_VERSION)

struct pml {
    skua_ep *ep;
    /* The endpoint's lock guards these. */
    struct pool requests;
    struct request *_Atomic postponed;
    struct request *last_postponed;
    /* Requests that have ended in an error, which a wait for another must not hide. */
    atomic_uint failures;
    /* Stands for every send that was complete before MPI_Isend returned. */
    ompi_request_t sent;
    _Atomic unsigned losses; /* Of peers, so far. */
};

extern struct pml pml;
extern mca_pml_base_component_t mca_pml_skua_component;

/* A communicator's peers, by rank; each is nullptr until first used. */
INLINE skua_epaddr *_Atomic *pml_peers(const ompi_communicator_t *comm)
{
    return (skua_epaddr * _Atomic *)comm->c_pml_comm;
}

/* component.c */
int pml_progress(void);
/* The MPI error for a call that has just failed. Writes out what MPI's own message would lose. */
COLD int pml_failure(skua_err err);

/* peers.c */
int pml_publish_address(void);
int pml_add_procs(ompi_proc_t **procs, size_t count);
int pml_del_procs(ompi_proc_t **procs, size_t count);
int pml_add_comm(ompi_communicator_t *comm);
int pml_del_comm(ompi_communicator_t *comm);
/* These return nullptr, with an explanation, if there is no way to the process. */
skua_epaddr *pml_connect_proc(ompi_proc_t *proc);
COLD skua_epaddr *pml_connect(ompi_communicator_t *comm, int rank);

/* nullptr, with an explanation, if there is no way to the rank. */
INLINE skua_epaddr *pml_peer(ompi_communicator_t *comm, int rank)
{
    skua_epaddr *peer = atomic_load_explicit(&pml_peers(comm)[rank], memory_order_acquire);
    return likely(peer) ? peer : pml_connect(comm, rank);
}

/* Set in the high part of the tags that windows use. No communicator's context has it. */
constexpr uint32_t WINDOW_TAG = UINT32_C(1) << 31;

/* A tag's low part is the sender's rank above the MPI tag. Its high part is the communicator. */
INLINE skua_tag pml_tag(const ompi_communicator_t *comm, int rank, int tag)
{
    return (skua_tag){ (uint64_t)(uint32_t)rank << 32 | (uint32_t)tag, comm->c_contextid };
}

/* Returns false, with an explanation, if there is no way to the source. */
INLINE bool pml_match(ompi_communicator_t *comm, int source, int tag, skua_match *match)
{
    bool any_source = source == MPI_ANY_SOURCE, any_tag = tag == MPI_ANY_TAG;
    /* Collectives use negative tags, which MPI_ANY_TAG must leave alone. */
    uint64_t tag_mask = any_tag ? UINT32_C(1) << 31 : UINT32_MAX;
    match->source = any_source ? nullptr : pml_peer(comm, source);
    match->tag = pml_tag(comm, source, any_tag ? 0 : tag);
    match->mask =
        (skua_tag){ (any_source ? 0 : (uint64_t)UINT32_MAX << 32) | tag_mask, UINT32_MAX };
    return any_source || match->source;
}

/* All but MPI_ERROR, which only calls on several requests may set. */
INLINE void pml_status(ompi_status_public_t *status, const skua_status *from)
{
    status->MPI_SOURCE = (int)(from->tag.low >> 32);
    status->MPI_TAG = (int)(uint32_t)from->tag.low;
    status->_ucount = from->received;
    status->_cancelled = from->error == SKUA_ERR_CANCELLED;
}

/* One step of a blocking call. Other components need their turn too. */
INLINE void pml_poll(unsigned polls)
{
    enum { POLLS_PER_OPAL_PROGRESS = 16 };
    if (unlikely(polls % POLLS_PER_OPAL_PROGRESS == 0))
        opal_progress();
    else
        pml_progress();
}

/* send.c */
int pml_send(const void *buffer, size_t count, ompi_datatype_t *type, int rank, int tag,
             mca_pml_base_send_mode_t mode, ompi_communicator_t *comm);
int pml_isend(const void *buffer, size_t count, ompi_datatype_t *type, int rank, int tag,
              mca_pml_base_send_mode_t mode, ompi_communicator_t *comm, ompi_request_t **request);
int pml_isend_init(const void *buffer, size_t count, ompi_datatype_t *type, int rank, int tag,
                   mca_pml_base_send_mode_t mode, ompi_communicator_t *comm,
                   ompi_request_t **request);
int send_start(struct request *request);

/* recv.c */
int pml_recv(void *buffer, size_t count, ompi_datatype_t *type, int rank, int tag,
             ompi_communicator_t *comm, ompi_status_public_t *status);
int pml_irecv(void *buffer, size_t count, ompi_datatype_t *type, int rank, int tag,
              ompi_communicator_t *comm, ompi_request_t **handle);
int pml_irecv_init(void *buffer, size_t count, ompi_datatype_t *type, int rank, int tag,
                   ompi_communicator_t *comm, ompi_request_t **request);
int pml_imrecv(void *buffer, size_t count, ompi_datatype_t *type, struct ompi_message_t **message,
               ompi_request_t **handle);
int pml_mrecv(void *buffer, size_t count, ompi_datatype_t *type, struct ompi_message_t **message,
              ompi_status_public_t *status);
int recv_start(struct request *request);

/* probe.c */
int pml_iprobe(int rank, int tag, ompi_communicator_t *comm, int *matched,
               ompi_status_public_t *status);
int pml_probe(int rank, int tag, ompi_communicator_t *comm, ompi_status_public_t *status);
int pml_improbe(int rank, int tag, ompi_communicator_t *comm, int *matched,
                struct ompi_message_t **message, ompi_status_public_t *status);
int pml_mprobe(int rank, int tag, ompi_communicator_t *comm, struct ompi_message_t **message,
               ompi_status_public_t *status);

#endif
