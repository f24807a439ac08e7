/* The calls of fi_atomic(3). */
#include "adapters/ofi/access.h"

/* The three families of calls, as fi_query_atomic names them. */
#define BASE_ATOMIC 0

static const struct {
    skua_type type;
    size_t size;
} types[] = {
    [FI_INT8] = { SKUA_INT8, 1 },   [FI_UINT8] = { SKUA_UINT8, 1 },
    [FI_INT16] = { SKUA_INT16, 2 }, [FI_UINT16] = { SKUA_UINT16, 2 },
    [FI_INT32] = { SKUA_INT32, 4 }, [FI_UINT32] = { SKUA_UINT32, 4 },
    [FI_INT64] = { SKUA_INT64, 8 }, [FI_UINT64] = { SKUA_UINT64, 8 },
    [FI_FLOAT] = { SKUA_FLOAT, 4 }, [FI_DOUBLE] = { SKUA_DOUBLE, 8 },
};

static const struct {
    skua_op op;
    enum { NO_TYPE, INTEGERS, ALL_TYPES } takes;
} ops[] = {
    [FI_MIN] = { SKUA_OP_MIN, ALL_TYPES },
    [FI_MAX] = { SKUA_OP_MAX, ALL_TYPES },
    [FI_SUM] = { SKUA_OP_ADD, ALL_TYPES },
    [FI_PROD] = { SKUA_OP_MULTIPLY, ALL_TYPES },
    [FI_LOR] = { SKUA_OP_LOGICAL_OR, INTEGERS },
    [FI_LAND] = { SKUA_OP_LOGICAL_AND, INTEGERS },
    [FI_BOR] = { SKUA_OP_OR, INTEGERS },
    [FI_BAND] = { SKUA_OP_AND, INTEGERS },
    [FI_LXOR] = { SKUA_OP_LOGICAL_XOR, INTEGERS },
    [FI_BXOR] = { SKUA_OP_XOR, INTEGERS },
    [FI_ATOMIC_READ] = { SKUA_OP_READ, ALL_TYPES },
    [FI_ATOMIC_WRITE] = { SKUA_OP_SWAP, ALL_TYPES },
    [FI_CSWAP] = { SKUA_OP_COMPARE_SWAP, ALL_TYPES },
    [FI_MSWAP] = { SKUA_OP_MASK_SWAP, INTEGERS },
};

/* Gives the most elements that one call of the family takes. */
static int limit_of(uint64_t family, enum fi_datatype type, enum fi_op op, size_t *count)
{
    if (type >= COUNT_OF(types) || op >= COUNT_OF(ops) ||
        ops[op].takes < (type >= FI_FLOAT ? ALL_TYPES : INTEGERS) ||
        (op >= FI_CSWAP) != (family == FI_COMPARE_ATOMIC) ||
        (op == FI_ATOMIC_READ && family != FI_FETCH_ATOMIC))
        return -FI_EOPNOTSUPP;
    if (count)
        *count = family == FI_COMPARE_ATOMIC ? 1 : MAX_MESSAGE / types[type].size;
    return 0;
}

int ofi_query_atomic(UNUSED struct fid_domain *domain, enum fi_datatype datatype, enum fi_op op,
                     struct fi_atomic_attr *attr, uint64_t flags)
{
    if (flags != BASE_ATOMIC && flags != FI_FETCH_ATOMIC && flags != FI_COMPARE_ATOMIC)
        return flags & FI_TAGGED ? -FI_EOPNOTSUPP : -FI_EBADFLAGS;
    int ret = limit_of(flags, datatype, op, attr ? &attr->count : nullptr);
    if (!ret && attr)
        attr->size = types[datatype].size;
    return ret;
}

static int base_valid(UNUSED struct fid_ep *ep, enum fi_datatype type, enum fi_op op, size_t *count)
{
    return limit_of(BASE_ATOMIC, type, op, count);
}

static int fetch_valid(UNUSED struct fid_ep *ep, enum fi_datatype type, enum fi_op op,
                       size_t *count)
{
    return limit_of(FI_FETCH_ATOMIC, type, op, count);
}

static int compare_valid(UNUSED struct fid_ep *ep, enum fi_datatype type, enum fi_op op,
                         size_t *count)
{
    return limit_of(FI_COMPARE_ATOMIC, type, op, count);
}

/* ---- Starting one ---- */

struct elements {
    const struct fi_ioc *ioc;
    size_t count;
};

/* What any of the calls says. */
struct call {
    uint64_t family;
    struct elements operand, compare, result;
    enum fi_datatype type;
    enum fi_op op;
    size_t room; /* The elements at the target. */
    struct access access;
};

/* Returns the bytes in all, or -FI_EINVAL past a limit. */
static ssize_t to_pieces(struct elements elements, size_t size, struct pieces *pieces)
{
    if (elements.count > IOV_LIMIT)
        return -FI_EINVAL;
    pieces->count = 0;
    for (const struct fi_ioc *ioc = elements.ioc; ioc < elements.ioc + elements.count; ioc++) {
        if (ioc->count > MAX_MESSAGE / size)
            return -FI_EINVAL;
        if (ioc->count)
            pieces->iov[pieces->count++] = (struct iovec){ ioc->addr, ioc->count * size };
    }
    return ofi_iov_length(pieces->iov, pieces->count);
}

static ssize_t perform(struct fid_ep *ep, struct call call)
{
    size_t most;
    int ret = limit_of(call.family, call.type, call.op, &most);
    if (ret)
        return ret;
    size_t size = types[call.type].size;
    struct pieces out = {}, compare = {}, in = {};
    ssize_t length = call.op == FI_ATOMIC_READ ? to_pieces(call.result, size, &in)
                                               : to_pieces(call.operand, size, &out);
    if (length < 0 || (call.family != BASE_ATOMIC && to_pieces(call.result, size, &in) < length) ||
        (call.family == FI_COMPARE_ATOMIC && to_pieces(call.compare, size, &compare) < length))
        return -FI_EINVAL;

    struct access *access = &call.access;
    access->kind = FI_ATOMIC | (call.family == BASE_ATOMIC ? FI_WRITE : FI_READ);
    access->length = (size_t)length;
    access->out = (struct bytes){ out.iov, out.count };
    access->in = (struct bytes){ in.iov, in.count };
    access->type = types[call.type].type;
    access->op = ops[call.op].op;
    access->count = access->length / size;
    access->compare = compare.iov[0].iov_base;
    if (access->count > most)
        return -FI_EMSGSIZE;
    return access->count > call.room ? -FI_EINVAL : ofi_access(endpoint_of(ep), access);
}

static ssize_t perform_msg(struct fid_ep *ep, const struct fi_msg_atomic *msg, uint64_t flags,
                           struct call call)
{
    if (msg->rma_iov_count != 1)
        return -FI_EINVAL;
    call.operand = (struct elements){ msg->msg_iov, msg->iov_count };
    call.type = msg->datatype;
    call.op = msg->op;
    call.room = msg->rma_iov->count;
    call.access = (struct access){ .flags = flags | endpoint_of(ep)->tx.implied,
                                   .addr = msg->addr,
                                   .key = msg->rma_iov->key,
                                   .offset = msg->rma_iov->addr,
                                   .data = msg->data,
                                   .context = msg->context };
    return perform(ep, call);
}

#define CALL(flags_, context_, ...)                      \
    ((struct call){ .type = type,                        \
                    .op = op,                            \
                    .room = SIZE_MAX,                    \
                    .access = { .flags = (flags_),       \
                                .addr = addr,            \
                                .key = key,              \
                                .offset = offset,        \
                                .context = (context_) }, \
                    __VA_ARGS__ })
#define USUAL_CALL(...) CALL(usual_flags(ep), context, __VA_ARGS__)
#define AT(buffer) ((struct elements){ &(struct fi_ioc){ (void *)(buffer), count }, 1 })

static ssize_t base(struct fid_ep *ep, const void *operand, size_t count, UNUSED void *desc,
                    fi_addr_t addr, uint64_t offset, uint64_t key, enum fi_datatype type,
                    enum fi_op op, void *context)
{
    return perform(ep, USUAL_CALL(.operand = AT(operand)));
}

static ssize_t basev(struct fid_ep *ep, const struct fi_ioc *operand, UNUSED void **desc,
                     size_t count, fi_addr_t addr, uint64_t offset, uint64_t key,
                     enum fi_datatype type, enum fi_op op, void *context)
{
    return perform(ep, USUAL_CALL(.operand = { operand, count }));
}

static ssize_t base_msg(struct fid_ep *ep, const struct fi_msg_atomic *msg, uint64_t flags)
{
    return perform_msg(ep, msg, flags, (struct call){ .family = BASE_ATOMIC });
}

static ssize_t inject(struct fid_ep *ep, const void *operand, size_t count, fi_addr_t addr,
                      uint64_t offset, uint64_t key, enum fi_datatype type, enum fi_op op)
{
    return perform(ep, CALL(FI_INJECT, nullptr, .operand = AT(operand)));
}

static ssize_t fetch(struct fid_ep *ep, const void *operand, size_t count, UNUSED void *desc,
                     void *result, UNUSED void *result_desc, fi_addr_t addr, uint64_t offset,
                     uint64_t key, enum fi_datatype type, enum fi_op op, void *context)
{
    return perform(
        ep, USUAL_CALL(.family = FI_FETCH_ATOMIC, .operand = AT(operand), .result = AT(result)));
}

static ssize_t fetchv(struct fid_ep *ep, const struct fi_ioc *operand, UNUSED void **desc,
                      size_t count, struct fi_ioc *result, UNUSED void **result_desc,
                      size_t result_count, fi_addr_t addr, uint64_t offset, uint64_t key,
                      enum fi_datatype type, enum fi_op op, void *context)
{
    return perform(ep, USUAL_CALL(.family = FI_FETCH_ATOMIC, .operand = { operand, count },
                                  .result = { result, result_count }));
}

static ssize_t fetch_msg(struct fid_ep *ep, const struct fi_msg_atomic *msg, struct fi_ioc *result,
                         UNUSED void **result_desc, size_t result_count, uint64_t flags)
{
    return perform_msg(
        ep, msg, flags,
        (struct call){ .family = FI_FETCH_ATOMIC, .result = { result, result_count } });
}

static ssize_t swap(struct fid_ep *ep, const void *operand, size_t count, UNUSED void *desc,
                    const void *compare, UNUSED void *compare_desc, void *result,
                    UNUSED void *result_desc, fi_addr_t addr, uint64_t offset, uint64_t key,
                    enum fi_datatype type, enum fi_op op, void *context)
{
    return perform(ep, USUAL_CALL(.family = FI_COMPARE_ATOMIC, .operand = AT(operand),
                                  .compare = AT(compare), .result = AT(result)));
}

static ssize_t swapv(struct fid_ep *ep, const struct fi_ioc *operand, UNUSED void **desc,
                     size_t count, const struct fi_ioc *compare, UNUSED void **compare_desc,
                     size_t compare_count, struct fi_ioc *result, UNUSED void **result_desc,
                     size_t result_count, fi_addr_t addr, uint64_t offset, uint64_t key,
                     enum fi_datatype type, enum fi_op op, void *context)
{
    return perform(ep, USUAL_CALL(.family = FI_COMPARE_ATOMIC, .operand = { operand, count },
                                  .compare = { compare, compare_count },
                                  .result = { result, result_count }));
}

static ssize_t swap_msg(struct fid_ep *ep, const struct fi_msg_atomic *msg,
                        const struct fi_ioc *compare, UNUSED void **compare_desc,
                        size_t compare_count, struct fi_ioc *result, UNUSED void **result_desc,
                        size_t result_count, uint64_t flags)
{
    return perform_msg(ep, msg, flags,
                       (struct call){ .family = FI_COMPARE_ATOMIC,
                                      .compare = { compare, compare_count },
                                      .result = { result, result_count } });
}

struct fi_ops_atomic ofi_atomic_ops = {
    .size = sizeof ofi_atomic_ops,
    .write = base,
    .writev = basev,
    .writemsg = base_msg,
    .inject = inject,
    .readwrite = fetch,
    .readwritev = fetchv,
    .readwritemsg = fetch_msg,
    .compwrite = swap,
    .compwritev = swapv,
    .compwritemsg = swap_msg,
    .writevalid = base_valid,
    .readwritevalid = fetch_valid,
    .compwritevalid = compare_valid,
};
