/* SA requests, and the records in their responses. */
#ifndef SUBNET_SA_H
#define SUBNET_SA_H

#include "subnet/exchange.h"

/* Makes transaction a query; the caller sets done, and submits it. */
void sa_prepare(struct transaction *transaction, uint8_t method, const skua_subnet_query *query,
                nsec_t timeout);

/* The record in a GetResp. */
skua_subnet_err sa_read_record(const struct packet *response,
                               uint8_t record[SKUA_SUBNET_RECORD_MAX]);

/* Points table at the records in a GetTableResp. SKUA_SUBNET_ERR_TRUNCATED unless it is whole. */
skua_subnet_err sa_view_table(const struct packet *response, skua_subnet_table *table);

#endif
