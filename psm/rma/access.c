#include "psm/rma/access.h"

#include <inttypes.h>
#include <stdckdint.h>

bool access_is_sound(const struct frame_access *access)
{
    ptrdiff_t total;
    if (!access->blocks || ckd_mul(&total, access->length, access->blocks))
        return false;
    bool fetches = access->flags & ACCESS_FETCHES, signals = access->flags & ACCESS_SIGNALS;
    if (access->opcode == OP_PUT)
        return !fetches && (!signals || access->op == SKUA_OP_ADD || access->op == SKUA_OP_SWAP);
    if (access->opcode != OP_ATOMIC)
        return !signals && fetches == (access->opcode == OP_GET);
    if (signals || access->blocks > 1 || !atomic_is_defined(access->type, access->op))
        return false;
    size_t size = type_size(access->type);
    return atomic_compares(access->op) ? access->length == size : !(access->length & (size - 1));
}

enum verdict judge_access(const struct bounds *bounds, const struct frame_access *access)
{
    if (access->opcode == OP_ATOMIC)
        return judge_elements(bounds, access->offset, access->length, type_size(access->type),
                              atomic_rights(access->op, access->flags & ACCESS_FETCHES));
    unsigned rights = access->opcode == OP_PUT ? MAY_WRITE : MAY_READ;
    enum verdict verdict = judge_range(bounds, access->offset, access->length, rights);
    if (verdict || access->blocks == 1)
        return verdict;
    int64_t reach;
    uint64_t last;
    if (ckd_mul(&reach, access->stride, access->blocks - 1) ||
        ckd_add(&last, access->offset, reach))
        return OUT_OF_BOUNDS;
    return judge_range(bounds, last, access->length, rights);
}

skua_err explain_refusal(const skua_status *status)
{
    static const char *const causes[VERDICTS] = {
        [NO_SUCH_KEY] = "it has no such key, or has revoked it",
        [OUT_OF_BOUNDS] = "the access is out of bounds",
        [NOT_READABLE] = "that memory may not be read",
        [NOT_WRITABLE] = "that memory may not be written",
        [MISALIGNED] = "an atomic is not aligned to its size",
    };
    return fail(SKUA_ERR_ACCESS, "the peer refused an access with key %#" PRIx64 ": %s",
                status->tag.low, causes[status->tag.high]);
}
