/* Usage: fabric-bench MILLISECONDS CPU CPU TEST:SIZE...
 * Tagged messages in plain libfabric, on the provider in FI_PROVIDER. It injects whatever the
 * provider lets it, as MPI libraries do. */
#include "base/compiler.h"
#include "bench/pair.h"
#include <err.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_tagged.h>
#include <stdlib.h>

enum { TAG_DATA, TAG_SIGNAL, BATCH = 16 };

static int rank;
static struct fi_info *info;
static struct fid_fabric *fabric;
static struct fid_domain *domain;
static struct fid_av *av;
static struct fid_cq *cq;
static struct fid_ep *ep;
static fi_addr_t peer;
static size_t unfinished;

static void check(ssize_t ret, const char *call)
{
    if (ret < 0)
        errx(EXIT_FAILURE, "%s: %s", call, fi_strerror((int)-ret));
}

#define CHECK(call) check(call, #call)

static void read_entries(void)
{
    struct fi_cq_tagged_entry entries[BATCH];
    ssize_t count = fi_cq_read(cq, entries, BATCH);
    if (count != -FI_EAGAIN) {
        check(count, "fi_cq_read");
        unfinished -= (size_t)count;
    }
}

/* Returns whether the call must be made again. */
static bool is_refused(ssize_t ret)
{
    if (ret == -FI_EAGAIN)
        read_entries();
    else
        check(ret, "starting an operation");
    return ret;
}

static void start_send(uint64_t tag, const void *data, size_t size)
{
    bool injects = size <= info->tx_attr->inject_size;
    while (is_refused(injects ? fi_tinject(ep, data, size, peer, tag)
                              : fi_tsend(ep, data, size, nullptr, peer, tag, nullptr)))
        continue;
    unfinished += !injects;
}

static void start_receive(uint64_t tag, void *buffer, size_t size)
{
    while (is_refused(fi_trecv(ep, buffer, size, nullptr, peer, tag, 0, nullptr)))
        continue;
    unfinished++;
}

static void finish(void)
{
    while (unfinished)
        read_entries();
}

static void ping_pong(const struct load *load, uint64_t count)
{
    for (uint64_t turn = (uint64_t)rank; turn < 2 * count + (uint64_t)rank; turn++) {
        if (turn % 2)
            start_receive(TAG_DATA, load->in, load->size);
        else
            start_send(TAG_DATA, load->out, load->size);
        finish();
    }
}

static void signal_rank_0(void)
{
    if (rank == 0)
        start_receive(TAG_SIGNAL, nullptr, 0);
    else
        start_send(TAG_SIGNAL, nullptr, 0);
    finish();
}

static void stream(const struct load *load, uint64_t count)
{
    for (; count; count--) {
        for (size_t i = 0; rank == 0 && i < load->window; i++)
            start_send(TAG_DATA, load->out + i * load->stride, load->size);
        for (size_t i = 0; rank == 1 && i < load->window; i++)
            start_receive(TAG_DATA, load->in + i * load->stride, load->size);
        finish();
        signal_rank_0();
    }
}

static const struct test tests[] = {
    { "latency", ping_pong, FLOW_BOTH_WAYS, 1, .floor = FLOOR_LINE },
    { "rate", stream, FLOW_ONE_WAY, WINDOW, .floor = FLOOR_RING },
    { "bandwidth", stream, FLOW_ONE_WAY, WINDOW, .floor = FLOOR_RING },
};

static void connect_ranks(void)
{
    struct fi_info *hints = fi_allocinfo();
    hints->caps = FI_TAGGED | FI_DIRECTED_RECV;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR;
    CHECK(fi_getinfo(FI_VERSION(1, 17), nullptr, nullptr, 0, hints, &info));
    fi_freeinfo(hints);
    CHECK(fi_fabric(info->fabric_attr, &fabric, nullptr));
    CHECK(fi_domain(fabric, info, &domain, nullptr));
    CHECK(fi_av_open(domain, &(struct fi_av_attr){ .type = FI_AV_TABLE }, &av, nullptr));
    CHECK(fi_cq_open(domain, &(struct fi_cq_attr){ .format = FI_CQ_FORMAT_TAGGED }, &cq, nullptr));
    CHECK(fi_endpoint(domain, info, &ep, nullptr));
    CHECK(fi_ep_bind(ep, &av->fid, 0));
    CHECK(fi_ep_bind(ep, &cq->fid, FI_TRANSMIT | FI_RECV));
    CHECK(fi_enable(ep));
    char name[PAIR_MOST_BYTES] = "";
    CHECK(fi_getname(&ep->fid, name, &(size_t){ sizeof name }));
    pair_swap(name, sizeof name);
    CHECK(fi_av_insert(av, name, 1, &peer, 0, nullptr));
    /* shm connects only while its peer polls. */
    ping_pong(&(struct load){}, 1);
}

int main(int argc, char **argv)
{
    rank = pair_start(argc, argv);
    connect_ranks();
    pair_measure(tests, COUNT_OF(tests));
    struct fid *all[] = { &ep->fid, &cq->fid, &av->fid, &domain->fid, &fabric->fid };
    for (size_t i = 0; i < COUNT_OF(all); i++)
        CHECK(fi_close(all[i]));
    fi_freeinfo(info);
    return pair_end();
}
