/* The transport from an endpoint to itself. Frames wait in a page until the next poll. */
#include "psm/self.h"

#include "psm/copy.h"
#include <stdlib.h>

enum { PAGE_BYTES = 128 * KIB, EAGER_LIMIT = 32 * KIB };

/* Each frame follows its size, and starts at a multiple of 8. */
struct page {
    size_t used;
    alignas(8) unsigned char bytes[PAGE_BYTES];
};

struct self {
    struct ptl ptl;
    const struct ptl_addr *addr;
    struct ptl_link link;
    /* Handlers send into one page while the other is delivered. nullptr until connected. */
    struct page *filling, *emptying;
};

static struct self *self_of(struct ptl *ptl)
{
    return container_of(ptl, struct self, ptl);
}

static skua_err self_open(const struct ptl_params *params, struct ptl **ptl)
{
    struct self *self = malloc(sizeof *self);
    if (!self)
        return fail(SKUA_ERR_MEMORY, "out of memory");
    *self = (struct self){ .ptl = { .ops = &ptl_self_ops, .fd = -1 }, .addr = params->addr };
    *ptl = &self->ptl;
    return SKUA_OK;
}

static void self_close(struct ptl *ptl)
{
    free(self_of(ptl));
}

static void self_disconnect(struct ptl_link *link)
{
    struct self *self = self_of(link->ptl);
    free(self->filling);
    free(self->emptying);
    self->filling = self->emptying = nullptr;
}

static skua_err self_connect(struct ptl *ptl, const struct ptl_addr *addr, struct ptl_link **link)
{
    struct self *self = self_of(ptl);
    if (addr->epid != self->addr->epid)
        return fail(SKUA_ERR_UNREACHABLE, "the self transport reaches no other endpoint");
    self->link = (struct ptl_link){
        .ops = &ptl_self_ops, .ptl = ptl, .eager_limit = EAGER_LIMIT, .stream_frame = PAGE_BYTES / 2
    };
    self->filling = malloc(sizeof *self->filling);
    self->emptying = malloc(sizeof *self->emptying);
    if (!self->filling || !self->emptying) {
        self_disconnect(&self->link);
        return fail(SKUA_ERR_MEMORY, "out of memory");
    }
    self->filling->used = self->emptying->used = 0;
    *link = &self->link;
    return SKUA_OK;
}

static void *self_reserve(struct ptl_link *link, size_t *size)
{
    struct page *page = self_of(link->ptl)->filling;
    *size = min_size(*size, PAGE_BYTES - sizeof(size_t));
    if (sizeof(size_t) + *size > PAGE_BYTES - page->used)
        return nullptr;
    return page->bytes + page->used + sizeof(size_t);
}

static void self_commit(struct ptl_link *link, size_t size)
{
    struct page *page = self_of(link->ptl)->filling;
    memcpy(page->bytes + page->used, &size, sizeof size);
    page->used += sizeof size + round_up(size, 8);
    ptl_wake(link->ptl);
}

static OUTLINE int deliver_page(struct self *self)
{
    struct page *page = self->filling;
    self->filling = self->emptying;
    self->emptying = page;
    int frames = 0;
    for (size_t at = 0, size; at < page->used; at += sizeof size + round_up(size, 8), frames++) {
        memcpy(&size, page->bytes + at, sizeof size);
        ptl_deliver(&self->link, page->bytes + at + sizeof size, size);
    }
    page->used = 0;
    return frames;
}

static bool has_frames(const struct self *self)
{
    return self->filling && self->filling->used;
}

int self_poll(struct ptl *ptl, UNUSED bool thorough)
{
    return has_frames(self_of(ptl)) ? deliver_page(self_of(ptl)) : 0;
}

static nsec_t self_arm(struct ptl *ptl)
{
    return has_frames(self_of(ptl)) ? 0 : NEVER;
}

static bool self_flushed(struct ptl_link *link)
{
    return !has_frames(self_of(link->ptl));
}

static bool self_expose(UNUSED struct ptl_link *link, void *base, UNUSED size_t size,
                        UNUSED enum ptl_access access, struct ptl_key *key)
{
    *key = (struct ptl_key){ { (uintptr_t)base } };
    return true;
}

static bool self_conceal(UNUSED struct ptl_link *link, UNUSED const struct ptl_key *key)
{
    return true;
}

static void self_read(UNUSED struct ptl_link *link, const struct ptl_span *span, struct ptl_op *op)
{
    copy_bytes(span->local, (const char *)(uintptr_t)span->key->words[0] + span->offset,
               span->size);
    op->done(op, true);
}

static void self_describe(UNUSED struct ptl *ptl, skua_fact_visitor *visit, void *context)
{
    visit(context, "reaches", "the endpoint itself", true);
}

const struct ptl_ops ptl_self_ops = {
    .name = "self",
    .open = self_open,
    .close = self_close,
    .connect = self_connect,
    .disconnect = self_disconnect,
    .reserve = self_reserve,
    .commit = self_commit,
    .flushed = self_flushed,
    .poll = self_poll,
    .arm = self_arm,
    .expose = self_expose,
    .conceal = self_conceal,
    .read = self_read,
    .describe = self_describe,
};
