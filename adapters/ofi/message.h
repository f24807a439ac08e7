/* Messages, with a tag or without.
 *
 * Skua's tag holds libfabric's in its low part. Its high part says whether there is one, and has
 * the low bits of any completion data; the rest of those travel as the label. MPI libraries put a
 * rank there, so their label never changes. */
#ifndef ADAPTERS_OFI_MESSAGE_H
#define ADAPTERS_OFI_MESSAGE_H

#include "adapters/ofi/op.h"

enum { DATA_BITS = 30 };
constexpr uint32_t DATA_MASK = (UINT32_C(1) << DATA_BITS) - 1;
constexpr uint32_t HAS_DATA = UINT32_C(1) << DATA_BITS;
constexpr uint32_t HAS_TAG = HAS_DATA << 1;

/* What any of the calls says. */
struct message {
    uint64_t kind; /* FI_MSG or FI_TAGGED */
    uint64_t flags;
    /* The bytes are at buffer, unless there are several pieces. */
    void *buffer;
    size_t length;
    const struct iovec *iov;
    size_t pieces;
    fi_addr_t addr;
    uint64_t tag, ignore, data;
    void *context;
};

/* The flags are complete: FI_COMPLETION is there if a success is to be reported. */
ssize_t ofi_send(struct endpoint *ep, const struct message *message);
ssize_t ofi_inject(struct endpoint *ep, const struct message *message);
ssize_t ofi_receive(struct endpoint *ep, const struct message *message);

#endif
