/* Messages, with and without tags. */
#include "test/ofi/suite.h"

constexpr uint64_t SENT = FI_TAGGED | FI_SEND;
constexpr uint64_t RECEIVED = FI_TAGGED | FI_RECV;
constexpr uint64_t ANY_TAG = UINT64_MAX;

static char *post(struct node *node, size_t size, fi_addr_t from, uint64_t tag, uint64_t ignore)
{
    char *in = blank(size);
    assert_ok(fi_trecv(node->ep, in, size, nullptr, from, tag, ignore, in));
    return in;
}

/* From a to b, stamped with its tag. */
static char *send_tagged(size_t size, uint64_t tag)
{
    char *out = stamped(size, tag);
    assert_ok(fi_tsend(a->ep, out, size, nullptr, PEER, tag, out));
    return out;
}

static void expect_tagged(struct node *node, char *in, size_t size, uint64_t tag)
{
    struct fi_cq_tagged_entry entry = expect_entry(node, in, RECEIVED);
    assert_int_equal(entry.len, size);
    assert_int_equal(entry.tag, tag);
    assert_stamped(in, size, tag);
}

TEST(every_size_arrives_with_all_bits_of_its_tag_and_data)
{
    static const uint64_t data[] = { 0, 7, UINT64_MAX, UINT64_C(1) << 30, 7 };
    open_pair((struct wishes){});
    for (size_t i = 0; i < 2 * COUNT_OF(sizes); i++) {
        size_t size = sizes[i / 2];
        uint64_t tag = ~i, datum = data[i % COUNT_OF(data)];
        char *in = i % 2 ? post(b, size, PEER, tag, 0) : nullptr, *out = stamped(size, tag);
        assert_ok(fi_tsenddata(a->ep, out, size, nullptr, datum, PEER, tag, out));
        for (int polls = 0; !in && polls < 100; polls++)
            poll_all();
        in = in ? in : post(b, size, FI_ADDR_UNSPEC, 0, ANY_TAG);
        struct fi_cq_tagged_entry entry = expect_entry(b, in, RECEIVED | FI_REMOTE_CQ_DATA);
        assert_int_equal(entry.len, size);
        assert_int_equal(entry.tag, tag);
        assert_int_equal(entry.data, datum);
        assert_stamped(in, size, tag);
        expect_entry(a, out, SENT);
    }
    expect_count(a->cntr, 2 * COUNT_OF(sizes));
}

TEST(tagged_and_plain_messages_never_meet)
{
    open_pair((struct wishes){});
    char *tagged = post(b, 8, FI_ADDR_UNSPEC, 0, ANY_TAG), *plain = blank(8);
    START(fi_inject(a->ep, stamped(8, 1), 8, PEER));
    START(fi_tinject(a->ep, stamped(8, 0), 8, PEER, 0));
    expect_tagged(b, tagged, 8, 0);
    assert_ok(fi_recv(b->ep, plain, 8, nullptr, FI_ADDR_UNSPEC, plain));
    expect_entry(b, plain, FI_MSG | FI_RECV);
    assert_stamped(plain, 8, 1);
}

TEST(ignored_bits_alone_are_ignored)
{
    open_pair((struct wishes){});
    char *in = post(b, 8, PEER, 0x12f, 0x0f);
    send_tagged(8, 0x13f);
    send_tagged(8, 0x120);
    expect_tagged(b, in, 8, 0x120);
}

TEST(receives_are_directed_and_sources_reported)
{
    open_pair((struct wishes){});
    struct node *c = node_open((struct wishes){});
    fi_addr_t from_c = introduce(b, c->name), source;
    introduce(c, b->name);
    struct fi_cq_tagged_entry entry;
    char *in = post(b, 8, from_c, 1, 0);
    START(fi_tinject(a->ep, stamped(8, 2), 8, PEER, 1));
    settle();
    START(fi_tinject(c->ep, stamped(8, 1), 8, PEER, 1));
    while (fi_cq_readfrom(b->cq, &entry, 1, &source) != 1)
        poll_all();
    assert_int_equal(source, from_c);
    assert_stamped(in, 8, 1);

    assert_ok(fi_av_remove(b->av, &(fi_addr_t){ PEER }, 1, 0));
    post(b, 8, FI_ADDR_UNSPEC, 1, 0);
    assert_int_equal(fi_cq_readfrom(b->cq, &entry, 1, &source), 1);
    assert_int_equal(source, FI_ADDR_NOTAVAIL);
}

TEST(source_is_ignored_without_directed_receive)
{
    open_pair((struct wishes){ .caps = FI_TAGGED });
    char *in = post(b, 8, 12345, 1, 0);
    send_tagged(8, 1);
    expect_tagged(b, in, 8, 1);
}

TEST(pieces_are_gathered_and_scattered)
{
    open_pair((struct wishes){});
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        size_t size = sizes[i], third = size / 3, half = size / 2;
        char *out = stamped(size, i), *in = blank(size);
        struct iovec from[5] = { { out, third }, { nullptr, 0 }, { out + third, size - third } };
        struct iovec to[] = { { in, half }, { in + half, size - half } };
        assert_ok(fi_trecvv(b->ep, to, nullptr, 2, PEER, i, 0, in));
        assert_fails(fi_tsendv(a->ep, from, nullptr, 5, PEER, i, out), FI_EINVAL);
        assert_ok(fi_tsendv(a->ep, from, nullptr, 4, PEER, i, out));
        expect_tagged(b, in, size, i);
        expect_entry(a, out, SENT);
    }
}

TEST(injected_bytes_are_copied_however_far_behind_the_peer_is)
{
    enum { COUNT = 3000, SIZE = 1024 };
    open_pair((struct wishes){});
    char *out = blank(SIZE + 1);
    assert_fails(fi_tinject(a->ep, out, SIZE + 1, PEER, 0), FI_EMSGSIZE);
    for (uint64_t i = 0; i < COUNT; i++) {
        pattern_fill(out, SIZE, i);
        struct fi_msg_tagged msg = { &(struct iovec){ out, SIZE }, nullptr, 1, PEER, .tag = i };
        START(i % 3 ? fi_tinject(a->ep, out, SIZE, PEER, i) : fi_tsendmsg(a->ep, &msg, FI_INJECT));
    }
    for (uint64_t i = 0; i < COUNT; i++)
        expect_tagged(b, post(b, SIZE, PEER, 0, ANY_TAG), SIZE, i);
    expect_count(a->cntr, COUNT);
}

TEST(truncation_is_an_error_entry_in_its_turn)
{
    open_pair((struct wishes){});
    for (size_t i = 1; i < COUNT_OF(sizes); i++) {
        size_t room = sizes[i] / 2;
        char *in = post(b, room, PEER, i, 0), *out = send_tagged(sizes[i], i);
        struct fi_cq_err_entry entry = expect_error(b, in, FI_ETRUNC);
        assert_int_equal(entry.flags, RECEIVED);
        assert_int_equal(entry.len, room);
        assert_int_equal(entry.olen, sizes[i] - room);
        assert_int_equal(entry.tag, i);
        assert_stamped(in, room, i);
        assert_contains(fi_cq_strerror(b->cq, entry.prov_errno, nullptr, nullptr, 0), "truncated");
        expect_entry(a, out, SENT);
    }
    assert_fails(fi_cq_readerr(b->cq, &(struct fi_cq_err_entry){}, 0), FI_EAGAIN);
}

TEST(cancel_ends_only_the_receive_that_it_names)
{
    open_pair((struct wishes){});
    char *first = post(b, 8, PEER, 1, 0), *second = post(b, 8, PEER, 1, 0);
    assert_ok(fi_cancel(&b->ep->fid, first));
    expect_error(b, first, FI_ECANCELED);
    assert_ok(fi_cancel(&b->ep->fid, first));
    send_tagged(8, 1);
    expect_tagged(b, second, 8, 1);
}

/* ---- Peeking ---- */

static void receive_with(uint64_t flags, uint64_t tag, void *context, struct iovec iov)
{
    struct fi_msg_tagged msg = { &iov, nullptr, 1, PEER, tag, .context = context };
    assert_ok(fi_trecvmsg(b->ep, &msg, flags));
}

TEST(peek_claim_and_discard)
{
    const struct iovec none = {};
    struct fi_context claim;
    open_pair((struct wishes){});
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        size_t size = sizes[i];
        for (uint64_t tag = 1; tag <= 3; tag++)
            assert_ok(
                fi_tsenddata(a->ep, stamped(size, tag), size, nullptr, ~i, PEER, tag, nullptr));
        settle();
        const uint64_t found = RECEIVED | FI_REMOTE_CQ_DATA;
        const uint64_t flags[] = { 0, FI_DISCARD, FI_CLAIM, FI_CLAIM };
        for (size_t way = 0; way < COUNT_OF(flags); way++) {
            uint64_t tag = max_size(way, 1);
            receive_with(FI_PEEK | flags[way], tag, &claim, none);
            struct fi_cq_tagged_entry entry = expect_entry(b, &claim, found);
            assert_int_equal(entry.len, size);
            assert_int_equal(entry.data, ~i);
            if (way == 2) {
                char *in = blank(size);
                receive_with(FI_CLAIM, 0, &claim, (struct iovec){ in, size });
                assert_int_equal(expect_entry(b, &claim, found).data, ~i);
                assert_stamped(in, size, tag);
            } else if (way == 3) {
                receive_with(FI_CLAIM | FI_DISCARD, 0, &claim, none);
                assert_int_equal(expect_entry(b, &claim, found).tag, tag);
            }
        }
        for (uint64_t tag = 1; tag <= 3; tag++) {
            receive_with(FI_PEEK, tag, &claim, none);
            expect_error(b, &claim, FI_ENOMSG);
            expect_entry(a, nullptr, SENT);
        }
    }
}

/* ---- Buffers for many messages ---- */

static char *post_multi(size_t size)
{
    char *in = blank(size);
    struct fi_msg msg = { &(struct iovec){ in, size }, nullptr, 1, FI_ADDR_UNSPEC, in, 0 };
    assert_ok(fi_recvmsg(b->ep, &msg, FI_MULTI_RECV));
    return in;
}

TEST(multi_receive_packs_messages_and_keeps_its_turn)
{
    enum { SIZE = 100, STRIDE = 104 };
    open_pair((struct wishes){});
    assert_ok(fi_setopt(&b->ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &(size_t){ 200 },
                        sizeof(size_t)));
    char *before = blank(SIZE), *behind = blank(SIZE);
    assert_ok(fi_recv(b->ep, before, SIZE, nullptr, FI_ADDR_UNSPEC, before));
    char *multi = post_multi(2 * STRIDE + 199);
    assert_ok(fi_recv(b->ep, behind, SIZE, nullptr, FI_ADDR_UNSPEC, behind));
    char *last = post_multi(1000);
    char *const contexts[] = { before, multi, multi, behind, last };
    for (size_t i = 0; i < COUNT_OF(contexts); i++) {
        START(fi_injectdata(a->ep, stamped(SIZE, i), SIZE, i, PEER));
        struct fi_cq_tagged_entry entry =
            expect_entry(b, contexts[i], FI_MSG | FI_RECV | FI_REMOTE_CQ_DATA);
        char *at = contexts[i] + (i == 2 ? STRIDE : 0);
        assert_int_equal(entry.data, i);
        assert_int_equal(entry.len, SIZE);
        assert_stamped(at, SIZE, i);
        if (contexts[i] == multi)
            assert_ptr_equal(entry.buf, at);
        if (i == 2)
            expect_entry(b, multi, FI_MULTI_RECV);
    }
    assert_ok(fi_cancel(&b->ep->fid, last));
    assert_int_equal(expect_error(b, last, FI_ECANCELED).flags, FI_MULTI_RECV);
}

/* ---- Completion ---- */

TEST(selective_completion_reports_what_is_asked_and_errors)
{
    open_pair((struct wishes){ .bind_flags = FI_SELECTIVE_COMPLETION });
    char *silent = post(b, 8, PEER, 1, 0), *short_one = post(b, 4, PEER, 2, 0);
    send_tagged(8, 1);
    struct fi_msg_tagged msg = {
        &(struct iovec){ blank(8), 8 }, nullptr, 1, PEER, 2, .context = a
    };
    assert_ok(fi_tsendmsg(a->ep, &msg, FI_COMPLETION));
    expect_entry(a, a, SENT);
    expect_error(b, short_one, FI_ETRUNC);
    assert_stamped(silent, 8, 1);
    expect_count(a->cntr, 2);
    expect_silence(a);

    assert_ok(fi_control(&a->ep->fid, FI_SETOPSFLAG, &(uint64_t){ FI_TRANSMIT | FI_COMPLETION }));
    char *out = send_tagged(8, 3);
    expect_entry(a, out, SENT);
}

TEST(delivery_needs_the_peer_and_a_match_needs_its_receive)
{
    open_pair((struct wishes){ .tx_flags = FI_DELIVERY_COMPLETE });
    settle();
    char *out = send_tagged(8, 1);
    expect_silence(a);
    expect_entry(a, out, SENT);

    struct fi_msg_tagged msg = { .addr = PEER, .tag = 2, .context = a };
    assert_ok(fi_tsendmsg(a->ep, &msg, FI_MATCH_COMPLETE));
    settle();
    expect_silence(a);
    assert_fails(fi_tsendmsg(a->ep, &msg, FI_FENCE), FI_EAGAIN);
    post(b, 0, PEER, 2, 0);
    expect_entry(a, a, SENT);
    assert_ok(fi_tsendmsg(a->ep, &msg, FI_FENCE));
    assert_fails(fi_tsendmsg(a->ep, &msg, FI_COMMIT_COMPLETE), FI_EBADFLAGS);
}

TEST(each_format_has_entries_of_its_own_size)
{
    const size_t entry_sizes[] = { [FI_CQ_FORMAT_CONTEXT] = sizeof(struct fi_cq_entry),
                                   [FI_CQ_FORMAT_MSG] = sizeof(struct fi_cq_msg_entry),
                                   [FI_CQ_FORMAT_DATA] = sizeof(struct fi_cq_data_entry) };
    for (enum fi_cq_format format = FI_CQ_FORMAT_CONTEXT; format <= FI_CQ_FORMAT_DATA; format++) {
        a = node_open((struct wishes){ .format = format });
        introduce(a, a->name);
        void *contexts[] = { send_tagged(1, 0), send_tagged(1, 0) };
        expect_count(a->cntr, 2);
        size_t size = entry_sizes[format];
        char *entries = memset(blank(3 * size), 1, 3 * size);
        assert_int_equal(fi_cq_read(a->cq, entries, 3), 2);
        assert_memory_equal(entries + size, &contexts[1], sizeof(void *));
        assert_int_equal(entries[2 * size], 1);
    }
}

/* ---- Endings ---- */

TEST(receive_outlives_a_source_that_closes_and_what_it_sent_arrives)
{
    open_pair((struct wishes){});
    settle();
    char *waiting = post(b, 8, PEER, 1, 0);
    START(fi_tinject(a->ep, stamped(8, 2), 8, PEER, 2));
    node_close(a);
    ssize_t ret;
    while ((ret = fi_tinject(b->ep, nullptr, 0, PEER, 0)) == 0 || ret == -FI_EAGAIN)
        poll_all();
    assert_fails(ret, FI_ENOTCONN);
    expect_tagged(b, post(b, 8, PEER, 2, 0), 8, 2);
    post(b, 8, PEER, 1, 0);
    receive_with(FI_PEEK, 1, b, (struct iovec){});
    expect_error(b, b, FI_ENOMSG);
    assert_ok(fi_cancel(&b->ep->fid, waiting));
    expect_error(b, waiting, FI_ECANCELED);
    expect_silence(b);
}

TEST(closing_discards_what_is_unfinished)
{
    open_pair((struct wishes){});
    post(b, 8, PEER, 1, 0);
    post_multi(100);
    assert_ok(fi_close(&b->ep->fid));
    b->ep = nullptr;
    expect_silence(b);
}
