/* The calls of fi_rma(3). */
#include "adapters/ofi/access.h"

static ssize_t transfer(struct fid_ep *ep, const struct iovec *iov, size_t count,
                        struct access access)
{
    ssize_t length = ofi_iov_length(iov, count);
    if (length < 0)
        return length;
    access.length = (size_t)length;
    *(access.kind & FI_READ ? &access.in : &access.out) = (struct bytes){ iov, count };
    return ofi_access(endpoint_of(ep), &access);
}

static ssize_t transfer_msg(struct fid_ep *ep, uint64_t direction, const struct fi_msg_rma *msg,
                            uint64_t flags)
{
    ssize_t length = ofi_iov_length(msg->msg_iov, msg->iov_count);
    if (length < 0 || msg->rma_iov_count != 1 || msg->rma_iov->len < (size_t)length)
        return -FI_EINVAL;
    return transfer(ep, msg->msg_iov, msg->iov_count,
                    (struct access){ .kind = FI_RMA | direction,
                                     .flags = flags | endpoint_of(ep)->tx.implied,
                                     .addr = msg->addr,
                                     .key = msg->rma_iov->key,
                                     .offset = msg->rma_iov->addr,
                                     .data = msg->data,
                                     .context = msg->context });
}

#define RMA(direction, ...) \
    ((struct access){       \
        .kind = FI_RMA | (direction), .addr = addr, .key = key, .offset = offset, __VA_ARGS__ })
#define BYTES &(struct iovec){ (void *)buffer, length }, 1

static ssize_t rma_readv(struct fid_ep *ep, const struct iovec *iov, UNUSED void **desc,
                         size_t count, fi_addr_t addr, uint64_t offset, uint64_t key, void *context)
{
    return transfer(ep, iov, count, RMA(FI_READ, .flags = usual_flags(ep), .context = context));
}

static ssize_t rma_read(struct fid_ep *ep, void *buffer, size_t length, UNUSED void *desc,
                        fi_addr_t addr, uint64_t offset, uint64_t key, void *context)
{
    return transfer(ep, BYTES, RMA(FI_READ, .flags = usual_flags(ep), .context = context));
}

static ssize_t rma_readmsg(struct fid_ep *ep, const struct fi_msg_rma *msg, uint64_t flags)
{
    return transfer_msg(ep, FI_READ, msg, flags);
}

static ssize_t rma_writev(struct fid_ep *ep, const struct iovec *iov, UNUSED void **desc,
                          size_t count, fi_addr_t addr, uint64_t offset, uint64_t key,
                          void *context)
{
    return transfer(ep, iov, count, RMA(FI_WRITE, .flags = usual_flags(ep), .context = context));
}

static ssize_t rma_write(struct fid_ep *ep, const void *buffer, size_t length, UNUSED void *desc,
                         fi_addr_t addr, uint64_t offset, uint64_t key, void *context)
{
    return transfer(ep, BYTES, RMA(FI_WRITE, .flags = usual_flags(ep), .context = context));
}

static ssize_t rma_writemsg(struct fid_ep *ep, const struct fi_msg_rma *msg, uint64_t flags)
{
    return transfer_msg(ep, FI_WRITE, msg, flags);
}

static ssize_t rma_inject(struct fid_ep *ep, const void *buffer, size_t length, fi_addr_t addr,
                          uint64_t offset, uint64_t key)
{
    return transfer(ep, BYTES, RMA(FI_WRITE, .flags = FI_INJECT));
}

static ssize_t rma_writedata(struct fid_ep *ep, const void *buffer, size_t length,
                             UNUSED void *desc, uint64_t data, fi_addr_t addr, uint64_t offset,
                             uint64_t key, void *context)
{
    uint64_t flags = usual_flags(ep) | FI_REMOTE_CQ_DATA;
    return transfer(ep, BYTES, RMA(FI_WRITE, .flags = flags, .data = data, .context = context));
}

static ssize_t rma_injectdata(struct fid_ep *ep, const void *buffer, size_t length, uint64_t data,
                              fi_addr_t addr, uint64_t offset, uint64_t key)
{
    return transfer(ep, BYTES, RMA(FI_WRITE, .flags = FI_INJECT | FI_REMOTE_CQ_DATA, .data = data));
}

struct fi_ops_rma ofi_rma_ops = {
    .size = sizeof ofi_rma_ops,
    .read = rma_read,
    .readv = rma_readv,
    .readmsg = rma_readmsg,
    .write = rma_write,
    .writev = rma_writev,
    .writemsg = rma_writemsg,
    .inject = rma_inject,
    .writedata = rma_writedata,
    .injectdata = rma_injectdata,
};
