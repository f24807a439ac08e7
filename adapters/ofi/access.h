/* What RMA and atomics share. Each is complete once it has taken effect at its peer, which meets
 * every completion level. */
#ifndef ADAPTERS_OFI_ACCESS_H
#define ADAPTERS_OFI_ACCESS_H

#include "adapters/ofi/op.h"

/* Scattered bytes, which ofi_iov_length has measured. */
struct bytes {
    const struct iovec *iov;
    size_t count;
};

struct access {
    uint64_t kind;  /* FI_RMA or FI_ATOMIC, with FI_WRITE or FI_READ. */
    uint64_t flags; /* With FI_COMPLETION if a success is to be reported. */
    fi_addr_t addr;
    uint64_t key, offset;
    size_t length;
    struct bytes out, in; /* Each has length bytes, or no pieces. */
    uint64_t data;
    void *context;
    /* For an atomic. */
    skua_type type;
    skua_op op;
    size_t count;
    const void *compare;
};

ssize_t ofi_access(struct endpoint *ep, const struct access *access);

static inline uint64_t usual_flags(struct fid_ep *fid)
{
    return endpoint_of(fid)->tx.op_flags | endpoint_of(fid)->tx.implied;
}

#endif
