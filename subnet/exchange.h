/* Pairs requests with responses: windows, deadlines, retries, busy, redirection and reassembly.
 * Packets and time go in; packets, completions and a deadline come out. */
#ifndef SUBNET_EXCHANGE_H
#define SUBNET_EXCHANGE_H

#include "base/list.h"
#include "subnet/rmpp.h"

/* Why the last attempt came to nothing, which a timeout will blame. */
enum setback { SETBACK_SILENCE, SETBACK_BUSY, SETBACK_NO_SA, SETBACK_CUT };

struct transaction {
    /* The owner sets these, and zeroes the rest. */
    union mad request;
    ib_mad_addr_t to; /* With LID 0: to the SA, wherever it is at each attempt. */
    nsec_t timeout;   /* Counts from the first attempt. */
    bool urgent;      /* Does not wait for the window. */
    /* Runs once, and may free or resubmit the transaction. On success, response is borrowed and
     * whole, unless the method has none. */
    void (*done)(struct transaction *transaction, skua_subnet_err err,
                 const struct packet *response);

    struct list link;
    uint32_t serial;
    unsigned attempts, redirects;
    nsec_t started, sent_at, due, deadline;
    enum setback setback;
    uint8_t cut_status;
    struct transfer *transfer;
};

/* SMPs and SA queries each have a window and a sense of time of their own. */
struct lane {
    const struct lane_rules *rules;
    struct list queued, flying;
    unsigned count, window, answered;
    nsec_t round_trip, heard_at, shrunk_at;
};

struct exchange {
    struct wire *wire;
    ib_mad_addr_t sa; /* LID 0 while there is none. */
    bool sa_doubted;  /* Set when the SA fails to answer; for the owner to clear. */
    struct lane smps, queries;
    uint32_t serial;
    unsigned seed;
    uint64_t resends;
};

void exchange_init(struct exchange *exchange, struct wire *wire, unsigned seed);

/* Only queues: nothing is sent or completed before the next exchange_run. */
void exchange_submit(struct exchange *exchange, struct transaction *transaction);

void exchange_input(struct exchange *exchange, const struct packet *packet, nsec_t now);
void exchange_run(struct exchange *exchange, nsec_t now);
nsec_t exchange_deadline(const struct exchange *exchange);

/* Ends every transaction with SKUA_SUBNET_ERR_CLOSED. */
void exchange_abandon(struct exchange *exchange);

#endif
