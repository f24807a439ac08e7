#include "adapters/ofi/op.h"

#include <stdckdint.h>
#include <stdlib.h>

int ofi_refusal(const struct endpoint *ep)
{
    return ep->allowed ? -FI_EOPNOTSUPP : -FI_EOPBADSTATE;
}

bool ofi_fence_is_clear(struct endpoint *ep, const skua_epaddr *peer)
{
    domain_poll(ep->domain);
    list_each (link, &ep->transmits)
        if (container_of(link, struct op, link)->to == peer)
            return false;
    return true;
}

ssize_t ofi_iov_length(const struct iovec *iov, size_t count)
{
    if (count > IOV_LIMIT)
        return -FI_EINVAL;
    ssize_t length = 0;
    for (size_t i = 0; i < count; i++)
        if (ckd_add(&length, length, iov[i].iov_len))
            return -FI_EINVAL;
    return length;
}

void ofi_pieces_set(struct pieces *pieces, const struct iovec *iov, size_t count)
{
    pieces->count = count;
    for (size_t i = 0; i < count; i++)
        pieces->iov[i] = iov[i];
}

static void copy_pieces(const struct pieces *pieces, size_t offset, char *flat, size_t size,
                        bool inward)
{
    for (const struct iovec *iov = pieces->iov; size && iov < pieces->iov + pieces->count; iov++) {
        if (offset >= iov->iov_len) {
            offset -= iov->iov_len;
            continue;
        }
        size_t step = min_size(size, iov->iov_len - offset);
        char *piece = (char *)iov->iov_base + offset;
        memcpy(inward ? piece : flat, inward ? flat : piece, step);
        flat += step;
        size -= step;
        offset = 0;
    }
}

size_t ofi_gather(void *pieces, size_t offset, void *out, size_t size)
{
    copy_pieces(pieces, offset, out, size, false);
    return size;
}

void ofi_scatter(void *pieces, size_t offset, const void *in, size_t size)
{
    copy_pieces(pieces, offset, (char *)in, size, true);
}

void *ofi_iov_copy(const struct iovec *iov, size_t count, size_t length)
{
    struct pieces pieces;
    ofi_pieces_set(&pieces, iov, count);
    void *copy = malloc(max_size(length, 1));
    if (copy)
        ofi_gather(&pieces, 0, copy, length);
    return copy;
}
