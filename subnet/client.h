/* The handle, and the operations that run on it. */
#ifndef SUBNET_CLIENT_H
#define SUBNET_CLIENT_H

#include "subnet/cache.h"
#include "subnet/exchange.h"
#include "subnet/lookup.h"
#include "subnet/outcome.h"
#include "subnet/port.h"
#include "subnet/watch.h"

struct skua_subnet {
    skua_subnet_opts opts; /* Without its pointers, and with the timeout filled in. */
    struct port port;
    struct exchange exchange;
    struct cache cache;
    struct lookups lookups;
    struct watch watch;
    struct rdmacm *rdmacm;       /* Only without umad. */
    struct responder *responder; /* Only while serving. */
    skua_subnet_fabric served;   /* Our own list of the caller's nodes. */
    struct list operations;
    struct outcome awaited;
    bool in_progress, closing;
};

/* Runs a prepared transaction ahead of the queue, and waits for it. Sets its setback. */
skua_subnet_err transact(skua_subnet *subnet, struct transaction *transaction, union mad *response);

/* What every public call that starts an operation is given. */
struct call {
    skua_subnet *subnet;
    void *result; /* nullptr once cancelled. */
    skua_subnet_done done;
    void *context;
};

/* The first member of whatever such a call allocates. */
struct operation {
    struct call call;
    struct list link;
};

/* size zeroed bytes that begin with an operation; or nullptr, with *err set. */
void *operation_new(const struct call *call, size_t size, skua_subnet_err *err);

/* What a public call returns once its work is queued. Waits, if there is no callback. */
skua_subnet_err operation_await(struct operation *operation);

/* What it returns instead if nothing could be queued. Frees the operation. */
skua_subnet_err operation_refuse(struct operation *operation, skua_subnet_err err);

/* On success, copies size bytes to the result. Then tells the caller and frees the operation. */
void operation_finish(struct operation *operation, skua_subnet_err err, const void *result,
                      size_t size);

#endif
