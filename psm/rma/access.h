/* A one-sided access, and the rules that both its ends judge it by. */
#ifndef PSM_ACCESS_H
#define PSM_ACCESS_H

#include "psm/frame.h"
#include "psm/rma/atomics.h"

enum verdict {
    ALLOWED,
    NO_SUCH_KEY,
    OUT_OF_BOUNDS,
    NOT_READABLE,
    NOT_WRITABLE,
    MISALIGNED,
    VERDICTS,
};

enum { MAY_READ = 1 << 0, MAY_WRITE = 1 << 1 };

/* Memory as a key opens it. */
struct bounds {
    uintptr_t base;
    size_t size;
    unsigned rights;
};

/* An access of no bytes needs no rights. */
INLINE enum verdict judge_range(const struct bounds *bounds, uint64_t offset, uint64_t length,
                                unsigned rights)
{
    if (unlikely(offset > bounds->size || length > bounds->size - offset))
        return OUT_OF_BOUNDS;
    if (unlikely(rights & ~bounds->rights) && length)
        return rights & ~bounds->rights & MAY_WRITE ? NOT_WRITABLE : NOT_READABLE;
    return ALLOWED;
}

INLINE enum verdict judge_elements(const struct bounds *bounds, uint64_t offset, uint64_t length,
                                   size_t element_size, unsigned rights)
{
    enum verdict verdict = judge_range(bounds, offset, length, rights);
    return !verdict && unlikely((bounds->base + offset) & (element_size - 1)) ? MISALIGNED
                                                                              : verdict;
}

INLINE unsigned atomic_rights(skua_op op, bool fetches)
{
    return (op == SKUA_OP_READ ? 0 : MAY_WRITE) | (fetches ? MAY_READ : 0);
}

/* Whether the access means anything. The rest of this file takes that for granted. */
bool access_is_sound(const struct frame_access *access);
enum verdict judge_access(const struct bounds *bounds, const struct frame_access *access);

static inline enum verdict judge_signal(const struct bounds *bounds,
                                        const struct frame_access *access)
{
    return judge_elements(bounds, access->signal_offset, sizeof(uint64_t), sizeof(uint64_t),
                          MAY_WRITE);
}

static inline void access_raise_signal(const struct bounds *bounds,
                                       const struct frame_access *access)
{
    atomic_apply((void *)(bounds->base + access->signal_offset), SKUA_UINT64,
                 access->op == SKUA_OP_ADD ? SKUA_OP_ADD : SKUA_OP_SWAP, access->signal_value, 0);
}

static inline struct blocks access_blocks(const struct bounds *bounds,
                                          const struct frame_access *access)
{
    return (struct blocks){ (char *)(bounds->base + access->offset), access->length,
                            access->stride };
}

static inline size_t access_head_size(const struct frame_access *access)
{
    return access->flags & ACCESS_LONG ? sizeof *access : SHORT_ACCESS;
}

/* The bytes that go to the target. */
static inline size_t access_payload(const struct frame_access *access)
{
    if (access->opcode == OP_PUT)
        return access->length * access->blocks;
    if (access->opcode != OP_ATOMIC || access->op == SKUA_OP_READ)
        return 0;
    return atomic_compares(access->op) ? 2 * access->length : access->length;
}

/* The bytes that come back. */
static inline size_t access_result(const struct frame_access *access)
{
    return access->flags & ACCESS_FETCHES ? access->length * access->blocks : 0;
}

/* A refused operation's status has the key and the verdict in place of a tag. */
static inline skua_tag refusal(uint64_t key, enum verdict verdict)
{
    return (skua_tag){ key, verdict };
}

COLD skua_err explain_refusal(const skua_status *status);

#endif
