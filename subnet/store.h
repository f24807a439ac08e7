/* The SA's records, read off a swept fabric. Matching follows OpenSM. */
#ifndef SUBNET_STORE_H
#define SUBNET_STORE_H

#include "subnet/mad.h"

/* The whole response to a request from a LID, for the caller to free. nullptr if none is due, or
 * for want of memory. */
void *store_answer(const skua_subnet_fabric *fabric, const struct umad_sa_packet *request,
                   uint16_t lid, size_t *size);

/* A response with no records. */
void store_bare_response(const struct umad_sa_packet *request, uint16_t status,
                         struct umad_sa_packet *response);

#endif
