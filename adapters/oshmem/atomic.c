/* The atomic component. On a mapped heap an atomic is one instruction, which the engine's own are
 * atomic with. Open MPI hands over every type as the bits of 4 or 8 bytes. */
#include "adapters/oshmem/oshmem.h"
#include <oshmem/mca/atomic/atomic.h>

union word {
    uint32_t narrow;
    uint64_t wide;
};

struct change {
    skua_op op;
    size_t size;
    uint64_t value, compare;
};

INLINE union word word_of(uint64_t value, size_t size)
{
    return size == sizeof(uint64_t) ? (union word){ .wide = value }
                                    : (union word){ .narrow = (uint32_t)value };
}

/* One body for both widths. shmem_atomic_fetch arrives as an addition of 0. */
#define DEFINE_APPLY(name, type)                                     \
    INLINE type name(_Atomic(type) *word, struct change change)      \
    {                                                                \
        type value = (type)change.value, old = (type)change.compare; \
        switch (change.op) {                                         \
        case SKUA_OP_ADD:                                            \
            return value ? atomic_fetch_add(word, value) : *word;    \
        case SKUA_OP_AND:                                            \
            return atomic_fetch_and(word, value);                    \
        case SKUA_OP_OR:                                             \
            return atomic_fetch_or(word, value);                     \
        case SKUA_OP_XOR:                                            \
            return atomic_fetch_xor(word, value);                    \
        case SKUA_OP_SWAP:                                           \
            return atomic_exchange(word, value);                     \
        default:                                                     \
            atomic_compare_exchange_strong(word, &old, value);       \
            return old;                                              \
        }                                                            \
    }

DEFINE_APPLY(apply_narrow, uint32_t)
DEFINE_APPLY(apply_wide, uint64_t)

static OUTLINE FLATTEN int ask_engine(void *target, void *fetched, uint64_t value, uint64_t compare,
                                      int pe, skua_op op, size_t size)
{
    union word operand = word_of(value, size), expected = word_of(compare, size);
    skua_atomic_op atomic = {
        .at = remote_place(target, size, pe),
        .type = size == sizeof(uint64_t) ? SKUA_UINT64 : SKUA_UINT32,
        .op = op,
        .count = 1,
        .operand = &operand,
        .compare = &expected,
        .fetched = fetched,
    };
    must(skua_atomic(&atomic));
    poll_if_own(pe);
    return OSHMEM_SUCCESS;
}

/* fetched may be nullptr. The engine refuses what is not aligned. */
INLINE int perform(void *target, void *fetched, int pe, struct change change)
{
    void *mapped = mapped_place(target, change.size, pe);
    if (unlikely(!mapped || (uintptr_t)target & (change.size - 1)))
        return ask_engine(target, fetched, change.value, change.compare, pe, change.op,
                          change.size);
    if (change.size == sizeof(uint64_t)) {
        uint64_t old = apply_wide(mapped, change);
        if (fetched)
            *(uint64_t *)fetched = old;
    } else {
        uint32_t old = apply_narrow(mapped, change);
        if (fetched)
            *(uint32_t *)fetched = old;
    }
    return OSHMEM_SUCCESS;
}

#define DEFINE_PLAIN(name, op)                                                                     \
    static int name(UNUSED shmem_ctx_t context, void *target, uint64_t value, size_t size, int pe) \
    {                                                                                              \
        return perform(target, nullptr, pe, (struct change){ op, size, value, 0 });                \
    }

#define DEFINE_FETCHING(name, op)                                                            \
    static int name(UNUSED shmem_ctx_t context, void *target, void *fetched, uint64_t value, \
                    size_t size, int pe)                                                     \
    {                                                                                        \
        return perform(target, fetched, pe, (struct change){ op, size, value, 0 });          \
    }

DEFINE_PLAIN(plain_add, SKUA_OP_ADD)
DEFINE_PLAIN(plain_and, SKUA_OP_AND)
DEFINE_PLAIN(plain_or, SKUA_OP_OR)
DEFINE_PLAIN(plain_xor, SKUA_OP_XOR)
DEFINE_FETCHING(fetch_add, SKUA_OP_ADD)
DEFINE_FETCHING(fetch_and, SKUA_OP_AND)
DEFINE_FETCHING(fetch_or, SKUA_OP_OR)
DEFINE_FETCHING(fetch_xor, SKUA_OP_XOR)
DEFINE_FETCHING(swap, SKUA_OP_SWAP)

/* shmem_clear_lock must complete what was done under the lock, but Open MPI's does not. Each way in
 * which it lets go begins with a compare-and-swap in the default context. */
static int compare_swap(shmem_ctx_t context, void *target, uint64_t *fetched, uint64_t compare,
                        uint64_t value, size_t size, int pe)
{
    if (context == oshmem_ctx_default)
        must(skua_rma_flush(job.ep, nullptr, SKUA_FOREVER));
    return perform(target, fetched, pe,
                   (struct change){ SKUA_OP_COMPARE_SWAP, size, value, compare });
}

static mca_atomic_base_module_t *query(int *priority)
{
    mca_atomic_base_module_t *module = OBJ_NEW(mca_atomic_base_module_t);
    if (!module)
        return nullptr;
    *module = (mca_atomic_base_module_t){
        .super = module->super,
        .atomic_add = plain_add,
        .atomic_and = plain_and,
        .atomic_or = plain_or,
        .atomic_xor = plain_xor,
        .atomic_fadd = fetch_add,
        .atomic_fand = fetch_and,
        .atomic_for = fetch_or,
        .atomic_fxor = fetch_xor,
        .atomic_swap = swap,
        .atomic_cswap = compare_swap,
    };
    *priority = PRIORITY;
    return module;
}

mca_atomic_base_component_t mca_atomic_skua_component = {
    .atomic_version = { MCA_ATOMIC_BASE_VERSION_2_0_0, COMPONENT_NAME },
    .atomic_startup = job_is_ours,
    .atomic_query = query,
};
