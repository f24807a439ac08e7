#include "test/messaging/arena.h"

struct arena arena_open(struct pair pair, enum arena_kind kind, size_t size,
                        const skua_mem_opts *opts)
{
    struct arena arena = { .size = size, .kind = kind };
    if (kind == ALLOCATED)
        assert_ok(skua_mem_alloc(pair.b->ep, size, opts, &arena.mem));
    else
        assert_ok(skua_mem_register(pair.b->ep, allocate(size), size, opts, &arena.mem));
    arena.bytes = skua_mem_base(arena.mem);
    arena.start = (skua_remote){ pair.to_b, skua_mem_key(arena.mem), 0 };
    return arena;
}

void arena_close(struct arena *arena)
{
    skua_mem_free(arena->mem);
    if (arena->kind == REGISTERED)
        free(arena->bytes);
}

uint64_t fetch_op(skua_remote at, skua_op op, uint64_t operand)
{
    uint64_t old;
    assert_ok(skua_atomic(&(skua_atomic_op){ at, SKUA_UINT64, op, 1, &operand, .fetched = &old }));
    return old;
}
