/* The launcher's end of PMI-1.1. */
#ifndef MPSPAWN_PMI_SERVER_H
#define MPSPAWN_PMI_SERVER_H

#include "job/pmi_wire.h"
#include "mpspawn/store.h"
#include "mpspawn/verdict.h"

enum stage { STAGE_SILENT, STAGE_JOINED, STAGE_IN_BARRIER, STAGE_FINALIZED };

struct client {
    struct pmi_stream stream;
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
    int fd; /* Readable when there is something to serve. */
    int size;
    int in_barrier;
    bool aborted; /* A rank asked for the job's end, or broke the protocol; see verdict. */
    struct verdict *verdict;
    struct client *clients;
    struct store keys, services;
};

/* On failure it has called explain. Either way, the server must be closed. */
bool pmi_server_open(struct pmi_server *server, int size, struct verdict *verdict);
void pmi_server_close(struct pmi_server *server);

/* Returns the rank's end of a new connection, or explains and returns -1. */
int pmi_server_connect(struct pmi_server *server, int rank);

/* Answers all that the ranks have sent so far. Does not wait. */
void pmi_server_serve(struct pmi_server *server);

#endif
