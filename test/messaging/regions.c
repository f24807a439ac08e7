/* Keys, rights, bounds, revocation and direct pointers. */
#include "test/messaging/arena.h"

#include <sys/mman.h>
#include <sys/resource.h>

enum { SIZE = 100000 };

static unsigned char ones[2 * SIZE];

static void expect_untouched(const struct arena *arena)
{
    static const unsigned char zeros[SIZE];
    assert_true(memcmp(arena->bytes, zeros, arena->size) == 0);
}

static void expect_refusal(skua_err err, const char *cause)
{
    assert_err(err, SKUA_ERR_ACCESS);
    assert_non_null(strstr(skua_last_error(), cause));
}

/* Both with a request and without. */
static void expect_put_refused(struct pair pair, skua_rma put, const char *cause)
{
    skua_req req;
    memset(ones, 1, sizeof ones);
    put.local = ones;
    assert_ok(skua_iput(&put, &req));
    expect_refusal(skua_mq_wait(pair.a->ep, &req, SKUA_FOREVER), cause);
    assert_ok(flush_pair(pair));
    assert_ok(skua_iput(&put, nullptr));
    expect_refusal(skua_rma_flush(pair.a->ep, nullptr, SKUA_FOREVER), cause);
    assert_ok(flush_pair(pair));
}

static void expect_get_refused(skua_rma get, const char *cause)
{
    memset(ones, 1, sizeof ones);
    get.local = ones;
    expect_refusal(skua_get(&get), cause);
}

static skua_err add_one(skua_remote at, uint64_t *fetched)
{
    return skua_atomic(
        &(skua_atomic_op){ at, SKUA_UINT64, SKUA_OP_ADD, 1, &(uint64_t){ 1 }, .fetched = fetched });
}

TEST(access_out_of_bounds_is_refused_and_touches_nothing, ANY)
{
    static const skua_rma cases[] = {
        { .at.offset = SIZE, .length = 1 },
        { .at.offset = SIZE + 1 },
        { .length = SIZE + 1 },
        { .at.offset = UINT64_MAX, .length = 2 },
        { .length = 4000, .blocks = 26, .remote_stride = 4000 },
        { .at.offset = 8, .length = 8, .blocks = 3, .remote_stride = -8 },
        { .length = 8, .blocks = 5, .remote_stride = PTRDIFF_MIN / 2 },
    };
    struct pair pair = pair_open();
    EACH_KIND (kind) {
        struct arena arena = arena_open(pair, kind, SIZE, nullptr);
        for (size_t i = 0; i < COUNT_OF(cases); i++) {
            skua_rma rma = cases[i];
            rma.at = arena_at(&arena, rma.at.offset);
            expect_put_refused(pair, rma, "out of bounds");
            expect_get_refused(rma, "out of bounds");
            assert_int_equal(ones[0], 1);
        }
        uint64_t old;
        expect_refusal(add_one(arena_at(&arena, SIZE), &old), "out of bounds");
        expect_refusal(add_one(arena_at(&arena, 4), &old), "not aligned");
        expect_untouched(&arena);
        arena_close(&arena);
    }
}

TEST(put_and_its_signal_are_refused_together, ANY)
{
    struct pair pair = pair_open();
    EACH_KIND (kind) {
        struct arena arena = arena_open(pair, kind, SIZE, nullptr);
        skua_signal good = { arena.start.key, 0, SKUA_OP_ADD, 1 }, bad = good;
        bad.key++;
        expect_put_refused(pair, (skua_rma){ arena.start, .length = SIZE + 1, .signal = &good },
                           "out of bounds");
        expect_put_refused(pair, (skua_rma){ arena.start, .length = SIZE, .signal = &bad },
                           "no such key");
        expect_untouched(&arena);
        arena_close(&arena);
    }
}

TEST(rights_are_enforced, ANY)
{
    struct pair pair = pair_open();
    EACH_KIND (kind) {
        uint64_t word = 1;
        skua_mem_opts opts = { sizeof opts, .flags = SKUA_MEM_NO_WRITE };
        struct arena arena = arena_open(pair, kind, SIZE, &opts);
        assert_int_equal(fetch_op(arena.start, SKUA_OP_READ, 0), 0);
        expect_put_refused(pair, (skua_rma){ arena.start, .length = 8 }, "may not be written");
        expect_refusal(add_one(arena.start, &word), "may not be written");
        expect_untouched(&arena);
        arena_close(&arena);

        opts.flags = SKUA_MEM_NO_READ;
        arena = arena_open(pair, kind, SIZE, &opts);
        expect_get_refused((skua_rma){ arena.start, .length = 8 }, "may not be read");
        expect_refusal(add_one(arena.start, &word), "may not be read");
        assert_ok(add_one(arena.start, nullptr));
        assert_ok(flush_pair(pair));
        assert_int_equal(arena.bytes[0], 1);
        arena_close(&arena);
    }
}

TEST(revoked_key_is_refused_and_can_name_new_memory, ANY)
{
    const skua_mem_opts opts = { sizeof opts, SKUA_MEM_USE_KEY, .key = 42 };
    struct pair pair = pair_open();
    for (size_t round = 1; round <= 8; round++) {
        struct arena arena = arena_open(pair, round % 3 ? ALLOCATED : REGISTERED, round * 8, &opts);
        skua_mem *twin;
        assert_err(skua_mem_alloc(pair.b->ep, 8, &opts, &twin), SKUA_ERR_ARGUMENT);
        skua_remote last = arena_at(&arena, round * 8 - 8);
        assert_int_equal(fetch_op(last, SKUA_OP_SWAP, round), 0);
        assert_ok(skua_put(&(skua_rma){ last, &(uint64_t){ 77 }, .length = 8 }));
        assert_ok(flush_pair(pair));
        assert_int_equal(arena.bytes[last.offset], 77);
        arena_close(&arena);
        if (round % 2)
            continue;
        expect_put_refused(pair, (skua_rma){ last, .length = 8 }, "no such key");
        expect_get_refused((skua_rma){ last, .length = 8 }, "no such key");
        POLL_UNTIL(!poll_all());
    }
}

/* The pages go with the key, so a late touch would crash. */
TEST(memory_can_be_freed_in_mid_transfer, PEERS)
{
    enum { HUGE = 8 * MIB };
    struct pair pair = pair_open();
    unsigned char *local = allocate(HUGE);
    for (unsigned round = 0; round < 12; round++) {
        void *bytes =
            mmap(nullptr, HUGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        skua_mem *mem;
        assert_ok(skua_mem_register(pair.b->ep, bytes, HUGE, nullptr, &mem));
        skua_rma rma = { { pair.to_b, skua_mem_key(mem), 0 }, local, .length = HUGE };
        skua_req req;
        assert_ok((round % 2 ? skua_iput : skua_iget)(&rma, &req));
        for (unsigned polls = 0; polls < round; polls++)
            poll_all();
        skua_mem_free(mem);
        assert_int_equal(mprotect(bytes, HUGE, PROT_NONE), 0);
        skua_err err = skua_mq_wait(pair.a->ep, &req, SKUA_FOREVER);
        if (err)
            expect_refusal(err, "revoked");
        munmap(bytes, HUGE);
    }
    settle(pair.a, pair.to_b);
    free(local);
}

/* The locks keep the helpers from ending the transfer first. */
TEST(transfer_does_not_run_on_into_new_memory_with_its_key, LANES)
{
    enum { HUGE = 4 * MIB };
    const skua_mem_opts opts = { sizeof opts, SKUA_MEM_USE_KEY, .key = 42 };
    struct pair pair = pair_open();
    unsigned char *local = allocate(HUGE);
    for (unsigned is_put = 0; is_put <= 1; is_put++) {
        struct arena arena = arena_open(pair, REGISTERED, HUGE, &opts);
        uint64_t served = counter_sum(pair.b, "one_sided_served");
        skua_req req;
        memset(local, 1, HUGE);
        skua_ep_lock(pair.a->ep);
        skua_ep_lock(pair.b->ep);
        assert_ok((is_put ? skua_iput
                          : skua_iget)(&(skua_rma){ arena.start, local, .length = HUGE }, &req));
        POLL_UNTIL(counter_sum(pair.b, "one_sided_served") > served);
        arena_close(&arena);
        arena = arena_open(pair, REGISTERED, HUGE, &opts);
        skua_ep_unlock(pair.b->ep);
        skua_ep_unlock(pair.a->ep);
        expect_refusal(skua_mq_wait(pair.a->ep, &req, SKUA_FOREVER), "revoked");
        assert_int_equal(arena.bytes[HUGE - 1], 0);
        arena_close(&arena);
    }
    free(local);
}

TEST(pointer_follows_its_key_to_new_memory_and_then_needs_no_wait, LANES)
{
    const skua_mem_opts opts = { sizeof opts, SKUA_MEM_USE_KEY, .key = 42 };
    struct pair pair = pair_open();
    for (unsigned char round = 1; round <= 20; round++) {
        struct arena arena = arena_open(pair, ALLOCATED, 8, &opts);
        void *pointer, *again;
        arena.bytes[0] = round;
        assert_ok(skua_mem_pointer(&arena.start, &pointer));
        assert_true(pointer && *(unsigned char *)pointer == round);
        skua_ep_lock(pair.a->ep);
        assert_ok(skua_mem_pointer(&arena.start, &again));
        skua_ep_unlock(pair.a->ep);
        assert_ptr_equal(again, pointer);
        arena_close(&arena);
    }
}

TEST(pointer_leads_to_memory_that_can_be_mapped, ANY)
{
    struct pair pair = pair_open();
    EACH_KIND (kind) {
        struct arena arena = arena_open(pair, kind, SIZE, nullptr);
        const skua_remote at = arena_at(&arena, SIZE - 1);
        void *pointer;
        assert_ok(skua_mem_pointer(&at, &pointer));
        bool maps = pair.a == pair.b || (kind == ALLOCATED && !strcmp(row->transport, "shm"));
        assert_int_equal(pointer != nullptr, maps);
        if (pointer) {
            *(unsigned char *)pointer = 9;
            assert_int_equal(arena.bytes[SIZE - 1], 9);
            assert_ok(skua_put(&(skua_rma){ at, &(char){ 'x' }, .length = 1 }));
            assert_int_equal(arena.bytes[SIZE - 1], 'x');
        }
        arena_close(&arena);
    }
}

TEST(many_keys_can_be_asked_for_at_once, ANY)
{
    enum { ARENAS = 100 };
    struct pair pair = pair_open();
    struct arena arenas[ARENAS];
    for (size_t i = 0; i < ARENAS; i++)
        arenas[i] = arena_open(pair, i % 4 ? ALLOCATED : REGISTERED, 8, nullptr);
    for (size_t i = 0; i < ARENAS; i++)
        assert_ok(skua_iput(&(skua_rma){ arenas[i].start, &i, .length = 8 }, nullptr));
    assert_ok(flush_pair(pair));
    for (size_t i = 0; i < ARENAS; i++) {
        assert_int_equal(arenas[i].bytes[0], i);
        arena_close(&arenas[i]);
    }
}

TEST(allocation_takes_a_free_address_and_no_other, ONCE)
{
    skua_ep *ep = node_open()->ep;
    char *address = mmap(nullptr, MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    skua_mem_opts opts = { sizeof opts, .address = address };
    skua_mem *mem;
    assert_err(skua_mem_alloc(ep, MIB, &opts, &mem), SKUA_ERR_ARGUMENT);
    assert_non_null(strstr(skua_last_error(), "in use"));
    munmap(address, MIB);
    assert_ok(skua_mem_alloc(ep, MIB, &opts, &mem));
    assert_ptr_equal(skua_mem_base(mem), address);
    opts.address = address + MIB + 1;
    assert_err(skua_mem_alloc(ep, 1, &opts, &mem), SKUA_ERR_ARGUMENT);
    assert_err(skua_mem_alloc(ep, SIZE_MAX, nullptr, &mem), SKUA_ERR_MEMORY);
}

TEST(whole_address_space_can_be_registered, ANY)
{
    struct pair pair = pair_open();
    uint64_t word = 5;
    skua_mem *mem;
    assert_ok(skua_mem_register(pair.b->ep, nullptr, SIZE_MAX, nullptr, &mem));
    skua_remote at = { pair.to_b, skua_mem_key(mem), (uintptr_t)&word };
    assert_ok(skua_put(&(skua_rma){ at, &(uint64_t){ 6 }, .length = 8 }));
    assert_ok(flush_pair(pair));
    assert_int_equal(fetch_op(at, SKUA_OP_ADD, 1), 6);
    skua_mem_free(mem);
}

static bool covers_the_middle(void *context UNUSED, uint64_t offset, uint64_t length)
{
    return offset >= 1000 && offset + length <= 2000;
}

TEST(owner_can_refuse_gaps_and_count_what_it_allows, ANY)
{
    const skua_mem_opts opts = { sizeof opts, SKUA_MEM_COUNTED, .covers = covers_the_middle };
    struct pair pair = pair_open();
    EACH_KIND (kind) {
        struct arena arena = arena_open(pair, kind, SIZE, &opts);
        skua_rma rma = { arena_at(&arena, 1992), ones, 8, .blocks = 2, 8, .remote_stride = -993 };
        expect_put_refused(pair, rma, "out of bounds");
        expect_untouched(&arena);
        rma.remote_stride++;
        assert_ok(skua_put(&rma));
        assert_ok(skua_get(&rma));
        fetch_op(rma.at, SKUA_OP_READ, 0);
        fetch_op(rma.at, SKUA_OP_ADD, 0);
        uint64_t writes, reads;
        skua_mem_counts(arena.mem, &writes, &reads);
        assert_int_equal(writes, 2);
        assert_int_equal(reads, 3);
        arena_close(&arena);
    }
}

TEST(put_is_refused_with_a_signal_that_only_the_owner_can_judge, ANY)
{
    static alignas(8) char words[16];
    const skua_mem_opts gappy = { sizeof gappy, .covers = covers_the_middle };
    struct pair pair = pair_open();
    struct arena arena = arena_open(pair, REGISTERED, SIZE, nullptr);
    for (size_t shift = 0; shift <= 4; shift += 4) {
        skua_mem *mem;
        assert_ok(skua_mem_register(pair.b->ep, words + shift, 8, shift ? nullptr : &gappy, &mem));
        const skua_signal signal = { skua_mem_key(mem), 0, SKUA_OP_ADD, 1 };
        expect_put_refused(pair, (skua_rma){ arena.start, .length = SIZE, .signal = &signal },
                           shift ? "not aligned" : "out of bounds");
        expect_untouched(&arena);
    }
    arena_close(&arena);
}

TEST(signal_counts_as_a_write_to_its_own_memory, ANY)
{
    const skua_mem_opts counted = { sizeof counted, .flags = SKUA_MEM_COUNTED };
    struct pair pair = pair_open();
    struct arena data = arena_open(pair, REGISTERED, SIZE, nullptr);
    struct arena flag = arena_open(pair, REGISTERED, 16, &counted);
    const skua_signal signal = { flag.start.key, 8, SKUA_OP_ADD, 1 };
    assert_ok(skua_put(&(skua_rma){ data.start, ones, .length = SIZE, .signal = &signal }));
    assert_ok(skua_put(&(skua_rma){ flag.start, ones, .length = 8, .signal = &signal }));
    assert_ok(flush_pair(pair));
    uint64_t writes, reads;
    skua_mem_counts(flag.mem, &writes, &reads);
    assert_int_equal(writes, 2);
    arena_close(&data);
    arena_close(&flag);
}

TEST(allocations_outnumber_descriptors_and_mind_the_file_size_limit, ONCE)
{
    skua_ep *ep = node_open()->ep;
    skua_mem *mem;
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 64, 64 }), 0);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 16L * MIB, 16L * MIB }), 0);
    for (unsigned i = 0; i < 3000; i++) {
        assert_ok(skua_mem_alloc(ep, 5000, nullptr, &mem));
        assert_int_equal(((char *)skua_mem_base(mem))[4999]++, 0);
    }
    assert_err(skua_mem_alloc(ep, 17L * MIB, nullptr, &mem), SKUA_ERR_SYSTEM);
    assert_non_null(strstr(skua_last_error(), "ulimit"));
}

TEST(operations_fail_when_their_target_closes, PEERS)
{
    EACH_KIND (kind) {
        struct pair pair = pair_open();
        struct arena arena = arena_open(pair, kind, SIZE, nullptr);
        skua_rma get = { arena.start, ones, .length = SIZE };
        assert_ok(skua_get(&get));
        node_close(pair.b, 0);
        skua_err err = skua_iget(&get, nullptr);
        assert_err(err ? err : flush_pair(pair), SKUA_ERR_CLOSED);
        assert_err(skua_get(&get), SKUA_ERR_CLOSED);
        if (kind == REGISTERED)
            free(arena.bytes);
    }
}

TEST(senseless_operation_is_not_started, ONCE)
{
    struct pair pair = pair_open();
    struct arena arena = arena_open(pair, ALLOCATED, SIZE, nullptr);
    const skua_signal signal = { arena.start.key, 0, SKUA_OP_XOR, 1 };
    assert_err(skua_put(&(skua_rma){ arena.start, .signal = &signal }), SKUA_ERR_ARGUMENT);
    assert_err(skua_get(&(skua_rma){ arena.start, ones, SIZE_MAX / 2, .blocks = 4 }),
               SKUA_ERR_ARGUMENT);
    assert_err(skua_atomic(&(skua_atomic_op){ arena.start, SKUA_FLOAT, SKUA_OP_XOR, .count = 1 }),
               SKUA_ERR_ARGUMENT);
    assert_err(
        skua_atomic(&(skua_atomic_op){ arena.start, SKUA_INT8, SKUA_OP_COMPARE_SWAP, .count = 2 }),
        SKUA_ERR_ARGUMENT);
    assert_ok(skua_get(&(skua_rma){ arena.start, ones, .length = 1 }));
    skua_ep_lock(pair.a->ep);
    assert_err(skua_get(&(skua_rma){ arena.start, ones, .length = 1 }), SKUA_ERR_CONTEXT);
    assert_err(flush_pair(pair), SKUA_ERR_CONTEXT);
    skua_ep_unlock(pair.a->ep);
}
