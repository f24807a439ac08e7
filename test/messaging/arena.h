/* Memory of one node that another reaches, for the one-sided tests. */
#ifndef TEST_MESSAGING_ARENA_H
#define TEST_MESSAGING_ARENA_H

#include "test/messaging/suite.h"

enum arena_kind { REGISTERED, ALLOCATED };

#define EACH_KIND(kind) for (enum arena_kind kind = REGISTERED; (kind) <= ALLOCATED; (kind)++)

struct arena {
    skua_mem *mem;
    unsigned char *bytes;
    size_t size;
    enum arena_kind kind;
    skua_remote start;
};

/* Zeroed memory of pair.b, as pair.a names it. opts may be nullptr. */
struct arena arena_open(struct pair pair, enum arena_kind kind, size_t size,
                        const skua_mem_opts *opts);
void arena_close(struct arena *arena);

static inline skua_remote arena_at(const struct arena *arena, uint64_t offset)
{
    return (skua_remote){ arena->start.peer, arena->start.key, offset };
}

static inline skua_err flush_pair(struct pair pair)
{
    return skua_rma_flush(pair.a->ep, pair.to_b, SKUA_FOREVER);
}

/* Changes one 64-bit word, and returns its old value. */
uint64_t fetch_op(skua_remote at, skua_op op, uint64_t operand);

#endif
