/* The launcher's end of PMI-1.1. It does no I/O. */
#ifndef MPSPAWN_PMI_SERVER_H
#define MPSPAWN_PMI_SERVER_H

#include "mpspawn/channel.h"
#include "mpspawn/placement.h"
#include "mpspawn/store.h"
#include "mpspawn/verdict.h"

#define PMI_COMPLAINT "made a PMI request that cannot be served: %s"

enum stage { STAGE_SILENT, STAGE_JOINED, STAGE_IN_BARRIER, STAGE_FINALIZED };

struct client {
    struct channel *channel; /* To its host. */
    int rank;
    enum stage stage;
    nsec_t vanished; /* When it hung up between init and finalize, or NEVER. */
};

static inline bool client_in_job(const struct client *client)
{
    return client->stage == STAGE_JOINED || client->stage == STAGE_IN_BARRIER;
}

struct pmi_server {
    char name[64];
    int size;
    int in_barrier;
    bool aborted; /* A rank asked for the job's end, or broke the protocol; see verdict. */
    struct verdict *verdict;
    struct client *clients;
    struct store keys, services;
};

/* channels has one for each host of the placement. */
void pmi_server_open(struct pmi_server *server, const struct placement *placement,
                     struct channel *channels, struct verdict *verdict);
void pmi_server_close(struct pmi_server *server);

/* Takes the words of a request, as in struct pmi_line. */
void pmi_server_serve(struct pmi_server *server, int rank, const char *words, size_t size);

#endif
