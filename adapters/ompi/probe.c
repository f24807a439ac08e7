/* Probes, plain and matched. */
#include "adapters/ompi/pml.h"
#include <ompi/message/message.h>

static void wrap(skua_message *claimed, ompi_communicator_t *comm, const skua_status *found,
                 ompi_message_t *message)
{
    OBJ_RETAIN(comm);
    message->comm = comm;
    message->req_ptr = claimed;
    message->peer = (int)(found->tag.low >> 32);
    message->count = found->length;
}

/* Looks once, polls, and looks again; with 'block', until it finds. message may be nullptr. */
static int look(int rank, int tag, ompi_communicator_t *comm, bool block, ompi_message_t *message,
                int *matched, ompi_status_public_t *status)
{
    skua_match match;
    skua_status found;
    skua_message *claimed = nullptr;
    skua_err err = pml_match(comm, rank, tag, &match) ? SKUA_AGAIN : SKUA_ERR_UNREACHABLE;
    for (unsigned polls = 0; err == SKUA_AGAIN && (block || polls < 2); polls++) {
        if (polls)
            opal_progress();
        err = message ? skua_mq_claim(pml.ep, &match, &found, &claimed)
                      : skua_mq_probe(pml.ep, &match, &found);
    }
    *matched = !err;
    if (err)
        return err == SKUA_AGAIN ? OMPI_SUCCESS : pml_failure(err);
    if (status != MPI_STATUS_IGNORE)
        pml_status(status, &found);
    if (message)
        wrap(claimed, comm, &found, message);
    return OMPI_SUCCESS;
}

/* The handle is made first, since a claimed message cannot be put back. */
static int claim(int rank, int tag, ompi_communicator_t *comm, bool block, ompi_message_t **message,
                 int *matched, ompi_status_public_t *status)
{
    *message = ompi_message_alloc();
    if (!*message)
        return OMPI_ERR_OUT_OF_RESOURCE;
    int error = look(rank, tag, comm, block, *message, matched, status);
    if (!*matched) {
        ompi_message_return(*message);
        *message = MPI_MESSAGE_NULL;
    }
    return error;
}

int pml_iprobe(int rank, int tag, ompi_communicator_t *comm, int *matched,
               ompi_status_public_t *status)
{
    return look(rank, tag, comm, false, nullptr, matched, status);
}

int pml_probe(int rank, int tag, ompi_communicator_t *comm, ompi_status_public_t *status)
{
    return look(rank, tag, comm, true, nullptr, &(int){}, status);
}

int pml_improbe(int rank, int tag, ompi_communicator_t *comm, int *matched,
                struct ompi_message_t **message, ompi_status_public_t *status)
{
    return claim(rank, tag, comm, false, message, matched, status);
}

int pml_mprobe(int rank, int tag, ompi_communicator_t *comm, struct ompi_message_t **message,
               ompi_status_public_t *status)
{
    return claim(rank, tag, comm, true, message, &(int){}, status);
}
