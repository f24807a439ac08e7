/* Usage: psm-one-sided PROVIDER...
 * Two processes open all the libfabric providers at once, then write, read and add through each in
 * turn. The psm providers build these from active messages, served by a thread that they cancel. */
#include <err.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_rma.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "test/support/pattern.h"

enum { MAX_PROVIDERS = 2, WINDOW_SIZE = 1 << 20, KEY = 7, ADDITIONS = 20 };

struct side {
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *av;
    struct fid_cq *cq;
    struct fid_ep *ep;
    struct fid_mr *mr;
    fi_addr_t peer;
    struct fi_context2 context;
    uint64_t window[WINDOW_SIZE / sizeof(uint64_t)];
};

static int other_process;

#define must(call) check(call, #call)

static void check(ssize_t result, const char *call)
{
    if (result < 0)
        errx(EXIT_FAILURE, "%s: %s", call, fi_strerror((int)-result));
}

static void swap(void *bytes, size_t size)
{
    if (write(other_process, bytes, size) < 0 || read(other_process, bytes, size) <= 0)
        errx(EXIT_FAILURE, "the other process is gone");
}

static void open_side(struct side *side, const char *provider)
{
    struct fi_info *hints = fi_allocinfo(), *info;
    hints->fabric_attr->prov_name = strdup(provider);
    hints->ep_attr->type = FI_EP_RDM;
    hints->caps = FI_RMA | FI_ATOMIC;
    hints->mode = FI_CONTEXT;
    hints->domain_attr->mr_mode = FI_MR_SCALABLE;
    hints->domain_attr->data_progress = FI_PROGRESS_AUTO;
    hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE;
    must(fi_getinfo(FI_VERSION(1, 4), nullptr, nullptr, 0, hints, &info));
    must(fi_fabric(info->fabric_attr, &side->fabric, nullptr));
    must(fi_domain(side->fabric, info, &side->domain, nullptr));
    must(fi_av_open(side->domain, &(struct fi_av_attr){ .type = FI_AV_TABLE }, &side->av, nullptr));
    must(fi_cq_open(side->domain, &(struct fi_cq_attr){ .format = FI_CQ_FORMAT_CONTEXT }, &side->cq,
                    nullptr));
    must(fi_endpoint(side->domain, info, &side->ep, nullptr));
    must(fi_ep_bind(side->ep, &side->av->fid, 0));
    must(fi_ep_bind(side->ep, &side->cq->fid, FI_TRANSMIT | FI_RECV));
    must(fi_enable(side->ep));
    must(fi_mr_reg(side->domain, side->window, WINDOW_SIZE, FI_REMOTE_READ | FI_REMOTE_WRITE, 0,
                   KEY, 0, &side->mr, nullptr));
    fi_freeinfo(hints);
    fi_freeinfo(info);

    uint64_t name[8] = {};
    must(fi_getname(&side->ep->fid, name, &(size_t){ sizeof name }));
    swap(name, sizeof name);
    must(fi_av_insert(side->av, name, 1, &side->peer, 0, nullptr));
}

static void complete(struct side *side)
{
    struct fi_cq_entry entry;
    ssize_t result;
    while ((result = fi_cq_read(side->cq, &entry, 1)) == -FI_EAGAIN)
        sched_yield();
    must(result);
}

static void write_and_read(struct side *side, size_t size)
{
    static char out[WINDOW_SIZE], in[WINDOW_SIZE];
    pattern_fill(out, size, size);
    must(fi_write(side->ep, out, size, nullptr, side->peer, 8, KEY, &side->context));
    complete(side);
    must(fi_read(side->ep, in, size, nullptr, side->peer, 8, KEY, &side->context));
    complete(side);
    if (memcmp(in, out, size) != 0)
        errx(EXIT_FAILURE, "%zu bytes read back are not those written", size);
}

static void add(struct side *side)
{
    for (uint64_t i = 0, one = 1, before; i < ADDITIONS; i++) {
        must(fi_fetch_atomic(side->ep, &one, 1, nullptr, &before, nullptr, side->peer, 0, KEY,
                             FI_UINT64, FI_SUM, &side->context));
        complete(side);
        if (before != i)
            errx(EXIT_FAILURE, "an addition fetched the wrong value");
    }
}

static void close_side(struct side *side)
{
    struct fid *parts[] = { &side->mr->fid, &side->ep->fid,     &side->cq->fid,
                            &side->av->fid, &side->domain->fid, &side->fabric->fid };
    for (size_t i = 0; i < sizeof parts / sizeof(struct fid *); i++)
        must(fi_close(parts[i]));
}

int main(int argc, char **argv)
{
    static struct side sides[MAX_PROVIDERS];
    int count = argc - 1, pair[2], status = 0;
    if (count < 1 || count > MAX_PROVIDERS)
        errx(EXIT_FAILURE, "usage: psm-one-sided PROVIDER [PROVIDER]");
    pid_t child = socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair) ? -1 : fork();
    if (child < 0)
        err(EXIT_FAILURE, "cannot start the other process");
    other_process = pair[!child];
    close(pair[!!child]);

    for (int i = 0; i < count; i++)
        open_side(&sides[i], argv[i + 1]);
    for (size_t size = 1; size < WINDOW_SIZE; size += size / 2 + 1)
        for (int i = 0; i < count; i++)
            write_and_read(&sides[i], size);
    for (int i = 0; i < count; i++)
        add(&sides[i]);
    swap(&(char){}, 1);
    for (int i = 0; i < count; i++) {
        if (sides[i].window[0] != ADDITIONS)
            errx(EXIT_FAILURE, "additions through %s were lost", argv[i + 1]);
        close_side(&sides[i]);
    }
    return child && (wait(&status) < 0 || status) ? EXIT_FAILURE : EXIT_SUCCESS;
}
