/* A rank's end of PMI-1. The caller keeps calls from overlapping. */
#ifndef JOB_PMI_CLIENT_H
#define JOB_PMI_CLIENT_H

#include "job/pmi_wire.h"

struct pmi_client {
    struct pmi_stream stream;
    int rank, size;
    bool one_host;
    bool in_barrier;
    char store[PMI_NAME_SIZE]; /* The launcher's name for the job's keys and values. */
};

/* Whether the environment names a launcher that speaks PMI-1. */
bool pmi_offered(void);

skua_err pmi_init(struct pmi_client *pmi);
skua_err pmi_finalize(struct pmi_client *pmi);

/* Other ranks can get the address after the next barrier. */
skua_err pmi_put_address(struct pmi_client *pmi, const skua_addr *addr);
/* May be called between entering a barrier and passing it. */
skua_err pmi_get_address(struct pmi_client *pmi, int rank, skua_addr *addr);

skua_err pmi_enter_barrier(struct pmi_client *pmi);
/* SKUA_AGAIN while some rank has not entered. */
skua_err pmi_test_barrier(struct pmi_client *pmi);
skua_err pmi_barrier(struct pmi_client *pmi);

#endif
