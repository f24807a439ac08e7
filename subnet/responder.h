/* Answers SA requests from the store. Packets and time go in; packets and a deadline come out. */
#ifndef SUBNET_RESPONDER_H
#define SUBNET_RESPONDER_H

#include "base/list.h"
#include "subnet/mad.h"

struct responder {
    struct wire *wire;
    const skua_subnet_fabric *fabric; /* Borrowed, and may change between calls. */
    bool user_rmpp;
    struct list transfers;
    size_t transfer_count;
};

struct responder *responder_new(struct wire *wire, const skua_subnet_fabric *fabric,
                                bool user_rmpp);
void responder_free(struct responder *responder);

void responder_input(struct responder *responder, const struct packet *packet, nsec_t now);
void responder_run(struct responder *responder, nsec_t now);
nsec_t responder_deadline(const struct responder *responder);

#endif
