/* Subnet management packets, by LID or by directed route. */
#ifndef SUBNET_SMP_H
#define SUBNET_SMP_H

#include "subnet/exchange.h"

/* Makes transaction a Get; the caller sets done, and submits it. */
void smp_prepare(struct transaction *transaction, const skua_subnet *subnet,
                 const skua_subnet_smp *smp);

static inline const uint8_t *smp_data(const struct packet *response)
{
    return (const uint8_t *)response->bytes + offsetof(struct umad_smp, data);
}

/* Adds the SMP's address to the explanation of its failure. */
void smp_blame(const struct transaction *transaction);

#endif
