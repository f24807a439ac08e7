/* Regions, RMA and atomics. a acts on b's memory. */
#include "test/ofi/suite.h"

constexpr uint64_t WROTE = FI_RMA | FI_WRITE;
constexpr uint64_t READ = FI_RMA | FI_READ;
constexpr uint64_t BOTH_WAYS = FI_REMOTE_READ | FI_REMOTE_WRITE;

enum { KEY = 42 };

static struct fid_mr *expose(void *base, size_t size, uint64_t access)
{
    struct fid_mr *mr;
    assert_ok(fi_mr_reg(b->domain, base, size, access, 0, KEY, 0, &mr, nullptr));
    assert_int_equal(fi_mr_key(mr), KEY);
    return mr;
}

TEST(every_size_is_written_and_read_whole_or_in_pieces)
{
    open_pair((struct wishes){});
    for (size_t i = 0; i < 2 * COUNT_OF(sizes); i++) {
        size_t size = sizes[i / 2], cut = size / 3, pieces = i % 2 + 1;
        char *target = blank(size + 3), *out = stamped(size, i), *in = blank(size);
        struct fid_mr *mr = expose(target, size + 3, BOTH_WAYS);
        struct iovec from[] = { { out, i % 2 ? cut : size }, { out + cut, size - cut } };
        struct iovec to[] = { { in, i % 2 ? cut : size }, { in + cut, size - cut } };
        assert_ok(fi_writev(a->ep, from, nullptr, pieces, PEER, 3, KEY, out));
        expect_entry(a, out, WROTE);
        assert_stamped(target + 3, size, i);
        assert_ok(fi_readv(a->ep, to, nullptr, pieces, PEER, 3, KEY, in));
        expect_entry(a, in, READ);
        assert_stamped(in, size, i);
        assert_ok(fi_close(&mr->fid));
    }
    expect_count(a->cntr, 4 * COUNT_OF(sizes));
}

TEST(injected_writes_are_copied_counted_and_need_no_call_from_the_target)
{
    enum { COUNT = 6000, SIZE = 1024 };
    open_pair((struct wishes){});
    char *target = blank(COUNT * SIZE), *out = blank(SIZE + 1);
    struct fid_mr *mr = expose(target, COUNT * SIZE, FI_REMOTE_WRITE);
    assert_fails(fi_inject_write(a->ep, out, SIZE + 1, PEER, 0, KEY), FI_EMSGSIZE);
    for (size_t i = 0; i < COUNT; i++) {
        pattern_fill(out, SIZE, i);
        ssize_t ret;
        while ((ret = fi_inject_write(a->ep, out, i % SIZE, PEER, i * SIZE, KEY)))
            assert_fails(ret, FI_EAGAIN);
    }
    assert_ok(fi_cntr_wait(a->cntr, COUNT, -1));
    expect_silence(a);
    assert_ok(fi_close(&mr->fid));
    for (size_t i = 0; i < COUNT; i++)
        assert_stamped(target + i * SIZE, i % SIZE, i);
}

TEST(completion_data_follows_its_write)
{
    open_pair((struct wishes){});
    char *target = blank(LARGE), *out = stamped(LARGE, 1);
    struct fid_mr *mr = expose(target, LARGE, FI_REMOTE_WRITE);
    assert_ok(fi_writedata(a->ep, out, LARGE, nullptr, UINT64_MAX - 1, PEER, 0, KEY, out));
    struct fi_cq_tagged_entry entry =
        expect_entry(b, nullptr, FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);
    assert_int_equal(entry.data, UINT64_MAX - 1);
    assert_int_equal(entry.len, LARGE);
    assert_stamped(target, LARGE, 1);
    expect_entry(a, out, WROTE);
    assert_ok(fi_close(&mr->fid));
}

TEST(access_is_refused_outside_a_region_or_its_rights)
{
    open_pair((struct wishes){});
    char *target = blank(16), *bytes = stamped(8, 1);
    struct fid_mr *mr = expose(target, 16, FI_REMOTE_WRITE), *twin;
    assert_fails(fi_mr_reg(b->domain, bytes, 8, BOTH_WAYS, 0, KEY, 0, &twin, nullptr), FI_ENOKEY);
    assert_ok(fi_write(a->ep, bytes, 8, nullptr, PEER, 9, KEY, bytes));
    expect_error(a, bytes, FI_EACCES);
    assert_ok(fi_write(a->ep, bytes, 8, nullptr, PEER, 0, KEY + 1, bytes));
    expect_error(a, bytes, FI_EACCES);
    assert_ok(fi_read(a->ep, bytes, 8, nullptr, PEER, 0, KEY, bytes));
    expect_error(a, bytes, FI_EACCES);
    assert_ok(fi_close(&mr->fid));
    assert_ok(fi_write(a->ep, bytes, 8, nullptr, PEER, 0, KEY, bytes));
    expect_error(a, bytes, FI_EACCES);
    assert_memory_equal(target, blank(16), 16);
    assert_fails(fi_cntr_wait(a->cntr, 1, -1), FI_EAVAIL);
    assert_int_equal(fi_cntr_readerr(a->cntr), 4);
}

TEST(region_may_be_the_whole_address_space)
{
    open_pair((struct wishes){});
    struct fid_mr *mr = expose(nullptr, SIZE_MAX, BOTH_WAYS);
    char *target = stamped(100, 1), *in = blank(100);
    assert_ok(fi_read(a->ep, in, 100, nullptr, PEER, (uintptr_t)target, KEY, in));
    expect_entry(a, in, READ);
    assert_stamped(in, 100, 1);
    assert_ok(fi_close(&mr->fid));
}

static void write_to_b(void)
{
    assert_ok(fi_inject_write(a->ep, "x", 1, PEER, 0, KEY));
}

TEST(target_counts_accesses_and_wakes_for_them)
{
    open_pair((struct wishes){ .caps = FI_RMA | FI_ATOMIC | FI_RMA_EVENT });
    char *target = blank(LARGE);
    struct fid_mr *mr = expose(target, LARGE, BOTH_WAYS);
    assert_ok(fi_mr_bind(mr, &b->cntr->fid, FI_REMOTE_WRITE));
    pthread_t thread = soon(write_to_b);
    assert_ok(fi_cntr_wait(b->cntr, 1, -1));
    assert_int_equal(target[0], 'x');
    pthread_join(thread, nullptr);

    /* A second endpoint finds the region, and counts for itself. */
    struct fid_cntr *reads;
    assert_ok(fi_cntr_open(b->domain, &(struct fi_cntr_attr){}, &reads, nullptr));
    struct fid_ep *second = endpoint_open(b, b->info, 0);
    assert_ok(fi_ep_bind(second, &reads->fid, FI_REMOTE_READ));
    assert_ok(fi_enable(second));
    assert_ok(fi_getname(&second->fid, b->name, &(size_t){ ADDRESS_SIZE }));
    fi_addr_t to_second = introduce(a, b->name);
    assert_ok(fi_write(a->ep, stamped(LARGE, 1), LARGE, nullptr, to_second, 0, KEY, nullptr));
    expect_count(b->cntr, 2);
    assert_stamped(target, LARGE, 1);
    assert_ok(fi_read(a->ep, blank(8), 8, nullptr, to_second, 0, KEY, nullptr));
    expect_count(reads, 1);
    expect_count(a->cntr, 3);
    expect_count(b->cntr, 2);
    assert_ok(fi_close(&second->fid));
    assert_ok(fi_close(&reads->fid));
    assert_ok(fi_close(&mr->fid));
}

TEST(initiator_on_a_shared_context_outlives_its_sibling)
{
    open_pair((struct wishes){});
    char *target = blank(8);
    struct fid_mr *mr = expose(target, 8, BOTH_WAYS);
    struct fid_stx *stx;
    assert_ok(fi_stx_context(a->domain, nullptr, &stx, nullptr));
    a->info->caps = FI_RMA | FI_WRITE;
    a->info->ep_attr->tx_ctx_cnt = FI_SHARED_CONTEXT;
    struct fid_ep *ep = endpoint_open(a, a->info, 0);
    assert_ok(fi_ep_bind(ep, &stx->fid, 0));
    assert_ok(fi_enable(ep));
    assert_fails(fi_recv(ep, nullptr, 0, nullptr, PEER, nullptr), FI_EOPNOTSUPP);
    for (uint64_t i = 0; i < 2; i++) {
        assert_ok(fi_write(ep, stamped(8, i), 8, nullptr, PEER, 0, KEY, ep));
        expect_entry(a, ep, WROTE);
        assert_stamped(target, 8, i);
        if (a->ep)
            assert_ok(fi_close(&a->ep->fid));
        a->ep = nullptr;
    }
    assert_int_equal(fi_cntr_read(a->cntr), 0);
    assert_fails(fi_close(&stx->fid), FI_EBUSY);
    assert_ok(fi_close(&ep->fid));
    assert_ok(fi_close(&stx->fid));
    assert_ok(fi_close(&mr->fid));
}

/* ---- Atomics ---- */

union element {
    int64_t integer; /* Little-endian, so its start is any narrower one. */
    float single;
    double twice;
};

static union element element(enum fi_datatype type, int value)
{
    union element made = { type >= FI_FLOAT ? 0 : value };
    if (type == FI_FLOAT)
        made.single = (float)value;
    else if (type == FI_DOUBLE)
        made.twice = value;
    return made;
}

/* With 12 at the target, an operand of 10, and 12 or the mask 3 to compare. */
static const int outcomes[] = {
    [FI_MIN] = 10,         [FI_MAX] = 12,          [FI_SUM] = 22,   [FI_PROD] = 120, [FI_LOR] = 1,
    [FI_LAND] = 1,         [FI_BOR] = 14,          [FI_BAND] = 8,   [FI_LXOR] = 0,   [FI_BXOR] = 6,
    [FI_ATOMIC_READ] = 12, [FI_ATOMIC_WRITE] = 10, [FI_CSWAP] = 10, [FI_MSWAP] = 14,
};

/* Returns whether the provider offers it. */
static bool check_atomic(union element *target, uint64_t family, enum fi_datatype type,
                         enum fi_op op)
{
    struct fi_atomic_attr attr;
    bool offered = fi_query_atomic(a->domain, type, op, &attr, family) == 0;
    union element operand = element(type, 10), compare = element(type, op == FI_MSWAP ? 3 : 12);
    union element before = element(type, 12), old = {};
    *target = before;
    ssize_t ret;
    if (family == FI_COMPARE_ATOMIC)
        ret = fi_compare_atomic(a->ep, &operand, 1, nullptr, &compare, nullptr, &old, nullptr, PEER,
                                0, KEY, type, op, a);
    else if (family == FI_FETCH_ATOMIC)
        ret =
            fi_fetch_atomic(a->ep, &operand, 1, nullptr, &old, nullptr, PEER, 0, KEY, type, op, a);
    else
        ret = fi_atomic(a->ep, &operand, 1, nullptr, PEER, 0, KEY, type, op, a);
    assert_int_equal(ret, offered ? 0 : -FI_EOPNOTSUPP);
    if (!offered)
        return false;
    expect_entry(a, a, FI_ATOMIC | (family ? FI_READ : FI_WRITE));
    assert_int_equal(target->integer, element(type, outcomes[op]).integer);
    assert_int_equal(old.integer, family ? before.integer : 0);
    return true;
}

TEST(every_atomic_that_is_offered_works_and_the_rest_are_refused)
{
    static const uint64_t families[] = { 0, FI_FETCH_ATOMIC, FI_COMPARE_ATOMIC };
    open_pair((struct wishes){});
    union element target;
    struct fid_mr *mr = expose(&target, sizeof target, BOTH_WAYS);
    size_t offered = 0;
    for (size_t i = 0; i < COUNT_OF(families); i++)
        for (enum fi_datatype type = FI_INT8; type <= FI_UINT128; type++)
            for (enum fi_op op = FI_MIN; op <= FI_MSWAP; op++)
                offered += check_atomic(&target, families[i], type, op);
    assert_int_equal(offered, 8 * (11 + 12 + 2) + 2 * (5 + 6 + 1));
    assert_ok(fi_close(&mr->fid));
}

TEST(atomics_on_many_elements_take_pieces_and_keep_their_order)
{
    enum { COUNT = 20000, CUT = 7 };
    open_pair((struct wishes){});
    uint32_t *target = (void *)blank(4 * COUNT), *in = (void *)blank(4 * COUNT);
    uint32_t *out = (void *)stamped(4 * COUNT, 1), one = 1;
    struct fid_mr *mr = expose(target, 4 * COUNT, BOTH_WAYS);
    struct fi_ioc from[] = { { out, CUT }, { out + CUT, COUNT - CUT } };
    struct fi_ioc to[] = { { in, COUNT - CUT }, { in + COUNT - CUT, CUT } };
    assert_ok(
        fi_atomicv(a->ep, from, nullptr, 2, PEER, 0, KEY, FI_UINT32, FI_ATOMIC_WRITE, nullptr));
    assert_ok(fi_inject_atomic(a->ep, &one, 1, PEER, 4 * (COUNT - 1), KEY, FI_UINT32, FI_SUM));
    assert_ok(fi_fetch_atomicv(a->ep, nullptr, nullptr, 0, to, nullptr, 2, PEER, 0, KEY, FI_UINT32,
                               FI_ATOMIC_READ, nullptr));
    expect_count(a->cntr, 3);
    out[COUNT - 1]++;
    assert_memory_equal(in, out, 4 * COUNT);
    assert_fails(fi_compare_atomic(a->ep, out, 2, nullptr, out, nullptr, in, nullptr, PEER, 0, KEY,
                                   FI_UINT32, FI_CSWAP, nullptr),
                 FI_EMSGSIZE);
    assert_ok(fi_close(&mr->fid));
}
