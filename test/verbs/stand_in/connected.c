/* The work of connected queue pairs. Within one process, all that both ends were told is checked.
 * Another process can only be read, at its true addresses. */
#include "test/verbs/stand_in/stand_in.h"

#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

struct end {
    struct list link;
    struct ibv_qp *qp;
    struct ibv_qp_attr init, receive, send; /* As given for each state. */
};

static struct list ends = { &ends, &ends };

static struct end *end_numbered(uint32_t qpn)
{
    list_each (link, &ends)
        if (container_of(link, struct end, link)->qp->qp_num == qpn)
            return container_of(link, struct end, link);
    return nullptr;
}

void connected_change(struct ibv_qp *qp, const struct ibv_qp_attr *attr, int mask)
{
    static const int masks[IBV_QPS_UNKNOWN] = {
        [IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
        [IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                        IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
        [IBV_QPS_RTS] = IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT |
                        IBV_QP_RNR_RETRY | IBV_QP_TIMEOUT,
    };
    require(mask == (IBV_QP_STATE | masks[qp->state]), "each change of state has its attributes");
    require(attr->max_dest_rd_atomic <= attribute(qp->context, "max_qp_rd_atom", 16),
            "max_qp_rd_atom is kept to");
    require(attr->max_rd_atomic <= attribute(qp->context, "max_qp_init_rd_atom", 16),
            "max_qp_init_rd_atom is kept to");
    pthread_mutex_lock(&regions_lock);
    struct end *end = end_numbered(qp->qp_num);
    if (!end) {
        end = calloc(1, sizeof *end);
        require(end, "there is memory");
        end->qp = qp;
        list_append(&ends, &end->link);
    }
    *(qp->state == IBV_QPS_INIT  ? &end->init
      : qp->state == IBV_QPS_RTR ? &end->receive
                                 : &end->send) = *attr;
    pthread_mutex_unlock(&regions_lock);
}

void connected_forget(const struct ibv_qp *qp)
{
    pthread_mutex_lock(&regions_lock);
    struct end *end = end_numbered(qp->qp_num);
    if (end)
        list_remove(&end->link);
    free(end);
    pthread_mutex_unlock(&regions_lock);
}

static bool addresses(const struct end *from, const struct end *to)
{
    uint64_t lid = attribute(to->qp->context, "lid", 0) | to->receive.ah_attr.src_path_bits;
    return from->receive.dest_qp_num == to->qp->qp_num && from->receive.ah_attr.dlid == lid &&
           !attribute(from->qp->context, "cut", 0);
}

static enum ibv_wc_status carry(const struct end *from, const struct end *to,
                                const struct ibv_send_wr *request)
{
    bool reads = request->opcode == IBV_WR_RDMA_READ;
    int access = reads ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE;
    require(from->send.sq_psn == to->receive.rq_psn &&
                from->receive.path_mtu == to->receive.path_mtu &&
                from->send.max_rd_atomic <= to->receive.max_dest_rd_atomic &&
                to->init.qp_access_flags & (unsigned)access,
            "the ends of a connection agree");
    if (!request->num_sge)
        return IBV_WC_SUCCESS;
    const struct ibv_sge *part = request->sg_list;
    const struct ibv_sge remote = { request->wr.rdma.remote_addr, part->length,
                                    request->wr.rdma.rkey };
    void *here = request->send_flags & IBV_SEND_INLINE && !reads
                     ? (void *)(uintptr_t)part->addr
                     : find_registered(from->qp->context, part, reads ? IBV_ACCESS_LOCAL_WRITE : 0);
    void *there = find_registered(to->qp->context, &remote, access);
    if (!here || !there)
        return here ? IBV_WC_REM_ACCESS_ERR : IBV_WC_LOC_PROT_ERR;
    memcpy(reads ? here : there, reads ? there : here, part->length);
    return IBV_WC_SUCCESS;
}

static enum ibv_wc_status read_process(const struct end *from, pid_t peer,
                                       const struct ibv_send_wr *request)
{
    if (!request->num_sge)
        return IBV_WC_SUCCESS;
    const struct ibv_sge *part = request->sg_list;
    struct iovec here = { find_registered(from->qp->context, part, IBV_ACCESS_LOCAL_WRITE),
                          part->length };
    struct iovec there = { (void *)(uintptr_t)request->wr.rdma.remote_addr, part->length };
    if (request->opcode != IBV_WR_RDMA_READ ||
        process_vm_readv(peer, &here, 1, &there, 1, 0) != part->length)
        return IBV_WC_REM_ACCESS_ERR;
    record_address("read", &from->receive.ah_attr);
    return IBV_WC_SUCCESS;
}

enum ibv_wc_status connected_work(const struct ibv_qp *qp, const struct ibv_send_wr *request,
                                  pid_t peer)
{
    pthread_mutex_lock(&regions_lock);
    const struct end *from = end_numbered(qp->qp_num);
    const struct end *to = end_numbered(from->receive.dest_qp_num);
    enum ibv_wc_status status = IBV_WC_RETRY_EXC_ERR;
    if (to && addresses(from, to) && addresses(to, from))
        status = carry(from, to, request);
    else if (peer && peer != getpid() && !attribute(qp->context, "cut", 0))
        status = read_process(from, peer, request);
    pthread_mutex_unlock(&regions_lock);
    return status;
}
