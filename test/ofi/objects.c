/* fi_getinfo, and the objects apart from their traffic. */
#include "test/ofi/suite.h"

#include <dirent.h>

static int ask(struct fi_info *hints, struct fi_info **info)
{
    int ret = fi_getinfo(VERSION, nullptr, nullptr, 0, hints, info);
    fi_freeinfo(hints);
    return ret;
}

static size_t count_descriptors(void)
{
    DIR *directory = opendir("/proc/self/fd");
    assert_non_null(directory);
    size_t count = 0;
    while (readdir(directory))
        count++;
    closedir(directory);
    return count;
}

TEST(getinfo_offers_one_reliable_endpoint_and_opens_nothing)
{
    struct fi_info *info;
    assert_ok(ask(nullptr, &info));
    fi_freeinfo(info);
    /* No endpoint could open with this. */
    size_t descriptors = count_descriptors();
    setenv("SKUA_BULK", "nonsense", true);
    assert_ok(ask(nullptr, &info));
    unsetenv("SKUA_BULK");
    assert_int_equal(count_descriptors(), descriptors);
    assert_null(info->next);
    assert_string_equal(info->fabric_attr->prov_name, "skua");
    assert_int_equal(info->ep_attr->type, FI_EP_RDM);
    assert_int_equal(info->mode, 0);
    assert_int_equal(info->domain_attr->mr_mode, 0);
    /* Its own answer is a hint that it accepts. */
    assert_ok(ask(info, &info));
    fi_freeinfo(info);
}

TEST(getinfo_gives_only_the_capabilities_asked_for)
{
    struct fi_info *hints = hints_new(), *info;
    hints->caps = FI_TAGGED | FI_SEND | FI_LOCAL_COMM;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_PROV_KEY;
    assert_ok(ask(hints, &info));
    assert_int_equal(info->caps, FI_TAGGED | FI_SEND | FI_LOCAL_COMM);
    assert_int_equal(info->domain_attr->threading, FI_THREAD_DOMAIN);
    assert_int_equal(info->domain_attr->mr_mode, 0);
    fi_freeinfo(info);
}

#define REFUSED(field, value) \
    (hints = hints_new(), hints->field = (value), assert_fails(ask(hints, &info), FI_ENODATA))

TEST(getinfo_refuses_what_would_not_work)
{
    struct fi_info *hints, *info;
    REFUSED(caps, FI_MSG | FI_HMEM);
    REFUSED(caps, FI_RMA | FI_TRIGGER);
    REFUSED(caps, FI_MSG | FI_SOURCE | FI_SOURCE_ERR);
    REFUSED(caps, FI_COLLECTIVE);
    REFUSED(addr_format, FI_SOCKADDR_IN);
    REFUSED(ep_attr->type, FI_EP_MSG);
    REFUSED(ep_attr->type, FI_EP_DGRAM);
    REFUSED(ep_attr->rx_ctx_cnt, FI_SHARED_CONTEXT);
    REFUSED(ep_attr->tx_ctx_cnt, 2);
    REFUSED(tx_attr->msg_order, FI_ORDER_RMA_RAW);
    REFUSED(tx_attr->comp_order, FI_ORDER_SAS);
    REFUSED(tx_attr->op_flags, FI_COMMIT_COMPLETE);
    REFUSED(tx_attr->inject_size, 1025);
    REFUSED(tx_attr->rma_iov_limit, 2);
    REFUSED(rx_attr->iov_limit, 5);
    REFUSED(domain_attr->cq_data_size, 9);
    REFUSED(domain_attr->mr_mode, 1); /* FI_MR_BASIC */
    REFUSED(domain_attr->name, strdup("eth0"));
    assert_fails(fi_getinfo(VERSION, "127.0.0.1", "80", 0, nullptr, &info), FI_ENODATA);
    assert_fails(fi_getinfo(VERSION, "127.0.0.1", nullptr, FI_SOURCE, nullptr, &info), FI_ENODATA);
}

TEST(provider_stays_unselected_unless_asked_for)
{
    struct fi_info *hints = fi_allocinfo(), *info;
    assert_ok(ask(nullptr, &info));
    fi_freeinfo(info);
    unsetenv("FI_PROVIDER_PATH");
    unsetenv("FI_PROVIDER");
    assert_fails(ask(hints, &info), FI_ENODATA);
    assert_ok(ask(hints_new(), &info));
    fi_freeinfo(info);
    select_provider();
}

TEST(bad_setting_is_explained)
{
    a = node_open((struct wishes){});
    struct fid_ep *ep;
    setenv("SKUA_BULK", "nonsense", true);
    capture_stderr();
    int ret = fi_endpoint(a->domain, a->info, &ep, nullptr);
    const char *said = captured_stderr();
    unsetenv("SKUA_BULK");
    assert_fails(ret, FI_EINVAL);
    assert_contains(said, "SKUA_BULK");
}

TEST(objects_in_use_do_not_close)
{
    a = node_open((struct wishes){});
    struct fid *in_use[] = { &a->cq->fid, &a->cntr->fid, &a->av->fid, &a->domain->fid };
    for (size_t i = 0; i < COUNT_OF(in_use); i++)
        assert_fails(fi_close(in_use[i]), FI_EBUSY);
}

TEST(endpoint_works_only_once_bound_and_enabled)
{
    a = node_open((struct wishes){});
    struct fid_ep *ep;
    assert_ok(fi_endpoint(a->domain, a->info, &ep, nullptr));
    assert_fails(fi_enable(ep), FI_ENOAV);
    assert_fails(fi_inject(ep, "", 1, 0), FI_EOPBADSTATE);
    assert_fails(fi_recv(ep, nullptr, 0, nullptr, FI_ADDR_UNSPEC, nullptr), FI_EOPBADSTATE);
    assert_fails(fi_connect(ep, a->name, nullptr, 0), FI_ENOSYS);
    size_t size = 0;
    assert_fails(fi_getname(&ep->fid, nullptr, &size), FI_ETOOSMALL);
    assert_int_equal(size, ADDRESS_SIZE);
    assert_ok(fi_close(&ep->fid));
    assert_fails(fi_ep_bind(a->ep, &a->cq->fid, FI_RECV), FI_EOPBADSTATE);
    assert_fails(fi_inject(a->ep, "", 1, 7), FI_EINVAL);
}

TEST(vector_numbers_its_addresses_and_reuses_the_gaps)
{
    open_pair((struct wishes){});
    char names[3][ADDRESS_SIZE] = { {} };
    memcpy(names[0], a->name, ADDRESS_SIZE);
    memcpy(names[2], b->name, ADDRESS_SIZE);
    fi_addr_t indexes[3];
    int errors[3];
    assert_int_equal(fi_av_insert(a->av, names, 3, indexes, FI_SYNC_ERR, errors), 2);
    assert_memory_equal(indexes, ((fi_addr_t[]){ 1, FI_ADDR_NOTAVAIL, 2 }), sizeof indexes);
    assert_memory_equal(errors, ((int[]){ 0, FI_EINVAL, 0 }), sizeof errors);

    assert_ok(fi_av_lookup(a->av, 2, names[1], &(size_t){ ADDRESS_SIZE }));
    assert_memory_equal(names[1], b->name, ADDRESS_SIZE);
    assert_ok(fi_av_remove(a->av, indexes, 1, 0));
    assert_fails(fi_av_remove(a->av, indexes, 1, 0), FI_EINVAL);
    assert_fails(fi_av_lookup(a->av, 1, names[1], &(size_t){ ADDRESS_SIZE }), FI_EINVAL);
    for (fi_addr_t i = 0; i < 100; i++)
        assert_int_equal(introduce(a, a->name), i ? i + 2 : 1);

    char text[64];
    size_t size = sizeof text;
    assert_contains(fi_av_straddr(a->av, b->name, text, &size), "skua://");
    assert_int_equal(size, strlen(text) + 1);
}

TEST(event_queue_returns_what_was_written)
{
    a = node_open((struct wishes){});
    struct fid_eq *eq;
    assert_ok(fi_eq_open(a->fabric, &(struct fi_eq_attr){ .flags = FI_WRITE }, &eq, nullptr));
    struct fi_eq_entry in, out = { .data = 42 };
    uint32_t type;
    assert_fails(fi_eq_sread(eq, &type, &in, sizeof in, 1, 0), FI_EAGAIN);
    assert_int_equal(fi_eq_write(eq, FI_NOTIFY, &out, sizeof out, 0), sizeof out);
    assert_fails(fi_trywait(a->fabric, &(struct fid *){ &eq->fid }, 1), FI_EAGAIN);
    assert_int_equal(fi_eq_read(eq, &type, &in, sizeof in, FI_PEEK), sizeof in);
    assert_int_equal(fi_eq_sread(eq, &type, &in, sizeof in, -1, 0), sizeof in);
    assert_int_equal(in.data, 42);
    assert_fails(fi_eq_read(eq, &type, &in, sizeof in, 0), FI_EAGAIN);
    assert_ok(fi_close(&eq->fid));
}

TEST(closing_leaves_no_descriptor)
{
    node_close(node_open((struct wishes){}));
    size_t descriptors = count_descriptors();
    open_pair((struct wishes){ .progress = FI_PROGRESS_AUTO });
    settle();
    assert_fails(fi_cq_sread(b->cq, blank(64), 1, nullptr, 5), FI_EAGAIN);
    fi_trywait(b->fabric, &(struct fid *){ &b->cq->fid }, 1);
    node_close(a);
    node_close(b);
    assert_int_equal(count_descriptors(), descriptors);
}
