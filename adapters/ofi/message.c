/* The calls of fi_msg(3) and fi_tagged(3). Each says what it means as a struct message. Those that
 * MPI libraries use are flattened, so that nothing is left of it. */
#include "adapters/ofi/message.h"

constexpr uint64_t SEND_FLAGS = TX_OP_FLAGS | FI_REMOTE_CQ_DATA | FI_FENCE | FI_MORE;
/* On a receive, the completion levels all hold by the time that it is reported. */
constexpr uint64_t RECEIVE_FLAGS = FI_COMPLETION | FI_MORE | FI_REMOTE_CQ_DATA | COMPLETION_LEVELS;

INLINE ssize_t send_as_usual(struct fid_ep *fid, struct message message)
{
    struct endpoint *ep = endpoint_of(fid);
    message.flags |= ep->tx.op_flags | ep->tx.implied;
    return ofi_send(ep, &message);
}

INLINE ssize_t receive_as_usual(struct fid_ep *fid, struct message message)
{
    struct endpoint *ep = endpoint_of(fid);
    uint64_t applies = message.kind == FI_MSG ? RX_OP_FLAGS : FI_COMPLETION;
    message.flags = (ep->rx.op_flags | ep->rx.implied) & applies;
    return ofi_receive(ep, &message);
}

/* ---- Scattered bytes ---- */

INLINE bool set_bytes(struct message *message, const struct iovec *iov, size_t count)
{
    if (likely(count == 1)) {
        message->buffer = iov->iov_base;
        message->length = iov->iov_len;
        return true;
    }
    ssize_t length = ofi_iov_length(iov, count);
    message->length = (size_t)length;
    message->iov = iov;
    message->pieces = count;
    return length >= 0;
}

INLINE ssize_t send_pieces(struct fid_ep *fid, const struct iovec *iov, size_t count,
                           struct message message)
{
    struct endpoint *ep = endpoint_of(fid);
    if (message.flags & ~SEND_FLAGS)
        return -FI_EBADFLAGS;
    message.flags |= ep->tx.implied;
    return set_bytes(&message, iov, count) ? ofi_send(ep, &message) : -FI_EINVAL;
}

static ssize_t receive_pieces(struct fid_ep *fid, const struct iovec *iov, size_t count,
                              struct message message)
{
    struct endpoint *ep = endpoint_of(fid);
    uint64_t flags = message.flags;
    uint64_t own = message.kind == FI_MSG ? FI_MULTI_RECV : FI_PEEK | FI_CLAIM | FI_DISCARD;
    if (flags & ~(RECEIVE_FLAGS | own) || (flags & FI_DISCARD && !(flags & (FI_PEEK | FI_CLAIM))))
        return -FI_EBADFLAGS;
    if ((flags & FI_CLAIM && !message.context) || (flags & FI_MULTI_RECV && count != 1))
        return -FI_EINVAL;
    message.flags |= ep->rx.implied;
    bool has_bytes = !(flags & (FI_PEEK | FI_DISCARD));
    return !has_bytes || set_bytes(&message, iov, count) ? ofi_receive(ep, &message) : -FI_EINVAL;
}

/* ---- Without a tag ---- */

#define PLAIN(...) ((struct message){ .kind = FI_MSG, .addr = addr, __VA_ARGS__ })
#define BYTES .buffer = (void *)buffer, .length = length
#define DATA .flags = FI_REMOTE_CQ_DATA, .data = data

static FLATTEN ssize_t msg_recv(struct fid_ep *ep, void *buffer, size_t length, UNUSED void *desc,
                                fi_addr_t addr, void *context)
{
    return receive_as_usual(ep, PLAIN(BYTES, .context = context));
}

static ssize_t msg_recvv(struct fid_ep *ep, const struct iovec *iov, UNUSED void **desc,
                         size_t count, fi_addr_t addr, void *context)
{
    return receive_pieces(ep, iov, count,
                          PLAIN(.flags = endpoint_of(ep)->rx.op_flags, .context = context));
}

static ssize_t msg_recvmsg(struct fid_ep *ep, const struct fi_msg *msg, uint64_t flags)
{
    fi_addr_t addr = msg->addr;
    return receive_pieces(ep, msg->msg_iov, msg->iov_count,
                          PLAIN(.flags = flags, .context = msg->context));
}

static FLATTEN ssize_t msg_send(struct fid_ep *ep, const void *buffer, size_t length,
                                UNUSED void *desc, fi_addr_t addr, void *context)
{
    return send_as_usual(ep, PLAIN(BYTES, .context = context));
}

static ssize_t msg_senddata(struct fid_ep *ep, const void *buffer, size_t length, UNUSED void *desc,
                            uint64_t data, fi_addr_t addr, void *context)
{
    return send_as_usual(ep, PLAIN(BYTES, DATA, .context = context));
}

static ssize_t msg_sendv(struct fid_ep *ep, const struct iovec *iov, UNUSED void **desc,
                         size_t count, fi_addr_t addr, void *context)
{
    return send_pieces(ep, iov, count,
                       PLAIN(.flags = endpoint_of(ep)->tx.op_flags, .context = context));
}

static ssize_t msg_sendmsg(struct fid_ep *ep, const struct fi_msg *msg, uint64_t flags)
{
    fi_addr_t addr = msg->addr;
    return send_pieces(ep, msg->msg_iov, msg->iov_count,
                       PLAIN(.flags = flags, .data = msg->data, .context = msg->context));
}

static FLATTEN ssize_t msg_inject(struct fid_ep *ep, const void *buffer, size_t length,
                                  fi_addr_t addr)
{
    return ofi_inject(endpoint_of(ep), &PLAIN(BYTES));
}

static ssize_t msg_injectdata(struct fid_ep *ep, const void *buffer, size_t length, uint64_t data,
                              fi_addr_t addr)
{
    return ofi_inject(endpoint_of(ep), &PLAIN(BYTES, DATA));
}

struct fi_ops_msg ofi_msg_ops = {
    .size = sizeof ofi_msg_ops,
    .recv = msg_recv,
    .recvv = msg_recvv,
    .recvmsg = msg_recvmsg,
    .send = msg_send,
    .sendv = msg_sendv,
    .sendmsg = msg_sendmsg,
    .inject = msg_inject,
    .senddata = msg_senddata,
    .injectdata = msg_injectdata,
};

/* ---- With a tag ---- */

#define TAGGED(...) ((struct message){ .kind = FI_TAGGED, .addr = addr, .tag = tag, __VA_ARGS__ })

static
    FLATTEN ssize_t tagged_recv(struct fid_ep *ep, void *buffer, size_t length, UNUSED void *desc,
                                fi_addr_t addr, uint64_t tag, uint64_t ignore, void *context)
{
    return receive_as_usual(ep, TAGGED(BYTES, .ignore = ignore, .context = context));
}

static ssize_t tagged_recvv(struct fid_ep *ep, const struct iovec *iov, UNUSED void **desc,
                            size_t count, fi_addr_t addr, uint64_t tag, uint64_t ignore,
                            void *context)
{
    uint64_t flags = endpoint_of(ep)->rx.op_flags & FI_COMPLETION;
    return receive_pieces(ep, iov, count,
                          TAGGED(.flags = flags, .ignore = ignore, .context = context));
}

static ssize_t tagged_recvmsg(struct fid_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags)
{
    uint64_t addr = msg->addr, tag = msg->tag;
    return receive_pieces(ep, msg->msg_iov, msg->iov_count,
                          TAGGED(.flags = flags, .ignore = msg->ignore, .context = msg->context));
}

static FLATTEN ssize_t tagged_send(struct fid_ep *ep, const void *buffer, size_t length,
                                   UNUSED void *desc, fi_addr_t addr, uint64_t tag, void *context)
{
    return send_as_usual(ep, TAGGED(BYTES, .context = context));
}

static FLATTEN ssize_t tagged_senddata(struct fid_ep *ep, const void *buffer, size_t length,
                                       UNUSED void *desc, uint64_t data, fi_addr_t addr,
                                       uint64_t tag, void *context)
{
    return send_as_usual(ep, TAGGED(BYTES, DATA, .context = context));
}

static ssize_t tagged_sendv(struct fid_ep *ep, const struct iovec *iov, UNUSED void **desc,
                            size_t count, fi_addr_t addr, uint64_t tag, void *context)
{
    return send_pieces(ep, iov, count,
                       TAGGED(.flags = endpoint_of(ep)->tx.op_flags, .context = context));
}

static FLATTEN ssize_t tagged_sendmsg(struct fid_ep *ep, const struct fi_msg_tagged *msg,
                                      uint64_t flags)
{
    uint64_t addr = msg->addr, tag = msg->tag;
    return send_pieces(ep, msg->msg_iov, msg->iov_count,
                       TAGGED(.flags = flags, .data = msg->data, .context = msg->context));
}

static FLATTEN ssize_t tagged_inject(struct fid_ep *ep, const void *buffer, size_t length,
                                     fi_addr_t addr, uint64_t tag)
{
    return ofi_inject(endpoint_of(ep), &TAGGED(BYTES));
}

static FLATTEN ssize_t tagged_injectdata(struct fid_ep *ep, const void *buffer, size_t length,
                                         uint64_t data, fi_addr_t addr, uint64_t tag)
{
    return ofi_inject(endpoint_of(ep), &TAGGED(BYTES, DATA));
}

struct fi_ops_tagged ofi_tagged_ops = {
    .size = sizeof ofi_tagged_ops,
    .recv = tagged_recv,
    .recvv = tagged_recvv,
    .recvmsg = tagged_recvmsg,
    .send = tagged_send,
    .sendv = tagged_sendv,
    .sendmsg = tagged_sendmsg,
    .inject = tagged_inject,
    .senddata = tagged_senddata,
    .injectdata = tagged_injectdata,
};
