/* A stand-in for libibverbs. It carries UD packets between processes through loopback sockets,
 * whose ports are the queue pairs' numbers, and aborts at any call that the manual or the device's
 * limits forbid. It appends each address handle and change of a queue pair to the file
 * $STAND_IN_LOG.
 *
 * A device is a directory in $SYSFS_PATH/class/infiniband, with one port. Its file `attributes` has
 * lines of NAME=NUMBER, of which the last counts, and is read at each use. The lines `pkey=NUMBER`
 * and `gid=VERSION/ADDRESS` make up tables; a port with a LID is InfiniBand. Each byte written to
 * the fifo `events` is an asynchronous event of that type. */
#ifndef TEST_VERBS_STAND_IN_H
#define TEST_VERBS_STAND_IN_H

#include "base/compiler.h"
#include "base/list.h"
#include <infiniband/verbs.h>

struct context {
    struct ibv_context public;
    unsigned objects; /* That must go before it does. */
    unsigned handles, unacknowledged;
    size_t pinned;
    struct list regions;
};

static inline struct context *context_of(struct ibv_context *context)
{
    return container_of(context, struct context, public);
}

struct region {
    struct ibv_mr public;
    struct list link;
    uint64_t iova;
    int access;
};

struct handle {
    struct ibv_ah public;
    struct ibv_ah_attr attr;
    union ibv_gid source;
    unsigned in_use; /* By sends that have not been seen to finish. */
};

void require(bool holds, const char *rule);
void record(const char *format, ...) PRINTF(1, 2);
void record_address(const char *what, const struct ibv_ah_attr *attr);
/* Zero-filled, and counted among the context's objects. */
void *make_object(struct ibv_context *context, size_t size);
int free_object(struct ibv_context *context, void *object);
uint64_t attribute(const struct ibv_context *context, const char *name, uint64_t otherwise);

extern const struct ibv_context_ops queue_ops;

/* Guards the lists of regions, which connected queue pairs of other contexts look at. */
extern pthread_mutex_t regions_lock;
/* Where the bytes are, or nullptr if the key does not allow the access. */
void *find_registered(struct ibv_context *context, const struct ibv_sge *part, int access);

/* connected.c */
void connected_change(struct ibv_qp *qp, const struct ibv_qp_attr *attr, int mask);
void connected_forget(const struct ibv_qp *qp);
enum ibv_wc_status connected_work(const struct ibv_qp *qp, const struct ibv_send_wr *request,
                                  pid_t peer);

#endif
