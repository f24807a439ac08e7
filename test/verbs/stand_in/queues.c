/* Queue pairs, completion queues and their channels. */
#include "test/verbs/stand_in/stand_in.h"

#include <errno.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { GRH_SIZE = sizeof(struct ibv_grh), PARTITION = 0x7fff, FULL_MEMBER = 0x8000 };

struct packet {
    union ibv_gid source, destination;
    uint32_t qpn, qkey;
    uint16_t slid, dlid, pkey;
    bool has_grh;
    uint8_t payload[4096];
};

struct completion {
    struct ibv_wc public;
    struct pair *sender; /* Its sends before `sent` are over once this has been polled. */
    uint64_t sent;
};

struct cq {
    struct ibv_cq public;
    struct pair *receiver;
    int bell; /* Rung for a notification, until that is taken. */
    bool armed;
    unsigned unacknowledged;
    uint64_t added, taken;
    struct completion entries[];
};

struct receive {
    uint64_t id;
    struct ibv_sge part;
};

struct pair {
    struct ibv_qp public;
    struct ibv_qp_cap cap;
    int socket;
    uint32_t qkey;
    uint16_t pkey;
    uint64_t sent, finished, posted, filled;
    struct handle **handles;
    struct receive *receives;
};

static struct cq *cq_of(struct ibv_cq *cq)
{
    return container_of(cq, struct cq, public);
}

static struct pair *pair_of(struct ibv_qp *qp)
{
    return container_of(qp, struct pair, public);
}

static struct sockaddr_in socket_of(uint32_t qpn)
{
    return (struct sockaddr_in){ AF_INET, htons((uint16_t)qpn), { htonl(INADDR_LOOPBACK) }, {} };
}

/* ---- Completions ---- */

/* While a queue is armed, a packet that waits in its socket stands for a completion. */
static void set_armed(struct cq *cq, bool armed)
{
    struct epoll_event event = { EPOLLIN, { .ptr = cq } };
    cq->armed = armed;
    if (cq->receiver && cq->public.channel)
        epoll_ctl(cq->public.channel->fd, armed ? EPOLL_CTL_ADD : EPOLL_CTL_DEL,
                  cq->receiver->socket, &event);
}

static void complete(struct ibv_cq *public, struct completion completion)
{
    struct cq *cq = cq_of(public);
    require(cq->added - cq->taken < (uint64_t)public->cqe, "a completion queue never overflows");
    cq->entries[cq->added++ % (uint64_t)public->cqe] = completion;
    if (cq->armed) {
        set_armed(cq, false);
        eventfd_write(cq->bell, 1);
    }
}

static void finish_sends(struct pair *pair, uint64_t end)
{
    for (; pair->finished < end; pair->finished++) {
        struct handle *handle = pair->handles[pair->finished % pair->cap.max_send_wr];
        if (handle)
            handle->in_use--;
    }
}

static bool accepts(const struct pair *pair, const struct packet *packet)
{
    const struct ibv_context *context = pair->public.context;
    uint64_t lmc = attribute(context, "lmc", 0);
    return (pair->public.state == IBV_QPS_RTR || pair->public.state == IBV_QPS_RTS) &&
           pair->filled < pair->posted && packet->qkey == pair->qkey &&
           !((packet->pkey ^ pair->pkey) & PARTITION) &&
           (packet->pkey | pair->pkey) & FULL_MEMBER &&
           (uint64_t)packet->dlid >> lmc == attribute(context, "lid", 0) >> lmc &&
           !attribute(context, "cut", 0);
}

static void fill_receive(struct pair *pair, const struct packet *packet, size_t size)
{
    const struct receive *receive = &pair->receives[pair->filled++ % pair->cap.max_recv_wr];
    require(GRH_SIZE + size <= receive->part.length, "a receive holds any packet");
    struct ibv_grh grh = { .sgid = packet->source, .dgid = packet->destination };
    /* RoCE v2 puts an IPv4 header here, which ends in the two addresses. */
    if (IN6_IS_ADDR_V4MAPPED((const struct in6_addr *)&packet->source)) {
        memcpy(&grh.dgid.raw[8], &packet->source.raw[12], 4);
        memset(&grh.sgid, 0, sizeof grh.sgid);
    }
    if (!packet->has_grh)
        memset(&grh, 0xee, sizeof grh);
    memcpy((void *)(uintptr_t)receive->part.addr, &grh, GRH_SIZE);
    memcpy((char *)(uintptr_t)receive->part.addr + GRH_SIZE, packet->payload, size);
    complete(pair->public.recv_cq,
             (struct completion){ .public = { .wr_id = receive->id,
                                              .opcode = IBV_WC_RECV,
                                              .byte_len = (uint32_t)(GRH_SIZE + size),
                                              .src_qp = packet->qpn,
                                              .wc_flags = packet->has_grh ? IBV_WC_GRH : 0,
                                              .slid = packet->slid } });
}

static void take_packets(struct pair *pair)
{
    struct packet packet;
    for (ssize_t size; pair && (size = recv(pair->socket, &packet, sizeof packet, 0)) >= 0;)
        if ((size_t)size >= offsetof(struct packet, payload) && accepts(pair, &packet))
            fill_receive(pair, &packet, (size_t)size - offsetof(struct packet, payload));
}

/* A real device is polled with no system call, and so with no cancellation point. */
static int poll_cq(struct ibv_cq *public, int most, struct ibv_wc *done)
{
    struct cq *cq = cq_of(public);
    int count = 0, cancel;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
    take_packets(cq->receiver);
    pthread_setcancelstate(cancel, nullptr);
    for (; count < most && cq->taken < cq->added; count++) {
        const struct completion *entry = &cq->entries[cq->taken++ % (uint64_t)public->cqe];
        done[count] = entry->public;
        if (entry->sender)
            finish_sends(entry->sender, entry->sent);
    }
    return count;
}

static int req_notify_cq(struct ibv_cq *cq, UNUSED int solicited_only)
{
    take_packets(cq_of(cq)->receiver);
    set_armed(cq_of(cq), true);
    return 0;
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **public, void **context)
{
    for (struct epoll_event event; epoll_wait(channel->fd, &event, 1, 0) == 1;) {
        struct cq *cq = event.data.ptr;
        take_packets(cq->receiver);
        if (eventfd_read(cq->bell, &(eventfd_t){}) == 0) {
            cq->unacknowledged++;
            *public = &cq->public;
            *context = cq->public.cq_context;
            return 0;
        }
    }
    errno = EAGAIN;
    return -1;
}

void ibv_ack_cq_events(struct ibv_cq *cq, unsigned count)
{
    cq_of(cq)->unacknowledged -= count;
}

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
    int fd = epoll_create1(EPOLL_CLOEXEC);
    struct ibv_comp_channel *channel = fd < 0 ? nullptr : make_object(context, sizeof *channel);
    if (channel)
        *channel = (struct ibv_comp_channel){ context, fd, 0 };
    return channel;
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
    require(!channel->refcnt, "a channel outlives its completion queues");
    close(channel->fd);
    return free_object(channel->context, channel);
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int size, void *cq_context,
                             struct ibv_comp_channel *channel, UNUSED int vector)
{
    require((uint64_t)size <= attribute(context, "max_cqe", INT32_MAX), "max_cqe is kept to");
    int bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (bell < 0)
        return nullptr;
    struct cq *cq = make_object(context, sizeof *cq + (size_t)size * sizeof *cq->entries);
    cq->public = (struct ibv_cq){ context, channel, cq_context, .cqe = size };
    cq->bell = bell;
    if (channel) {
        channel->refcnt++;
        epoll_ctl(channel->fd, EPOLL_CTL_ADD, bell,
                  &(struct epoll_event){ EPOLLIN, { .ptr = cq } });
    }
    return &cq->public;
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
    require(!cq_of(cq)->unacknowledged, "every notification is acknowledged");
    require(!cq_of(cq)->receiver, "a completion queue outlives its queue pair");
    if (cq->channel) {
        cq->channel->refcnt--;
        epoll_ctl(cq->channel->fd, EPOLL_CTL_DEL, cq_of(cq)->bell, nullptr);
    }
    close(cq_of(cq)->bell);
    return free_object(cq->context, cq);
}

/* ---- Work ---- */

static void fail_pair(struct pair *pair)
{
    pair->public.state = IBV_QPS_ERR;
    for (; pair->filled < pair->posted; pair->filled++)
        complete(pair->public.recv_cq, (struct completion){ .public.status = IBV_WC_WR_FLUSH_ERR });
}

static void transmit(struct pair *pair, const struct ibv_send_wr *request)
{
    struct ibv_context *context = pair->public.context;
    const struct handle *to = container_of(request->wr.ud.ah, struct handle, public);
    struct packet packet = {
        .source = to->source,
        .destination = to->attr.grh.dgid,
        .qpn = pair->public.qp_num,
        .qkey = request->wr.ud.remote_qkey,
        .slid = (uint16_t)(attribute(context, "lid", 0) | to->attr.src_path_bits),
        .dlid = to->attr.dlid,
        .pkey = pair->pkey,
        .has_grh = to->attr.is_global,
    };
    size_t size = 0, mtu = (size_t)128 << attribute(context, "mtu", IBV_MTU_4096);
    bool is_inline = request->send_flags & IBV_SEND_INLINE;
    for (const struct ibv_sge *part = request->sg_list; part < request->sg_list + request->num_sge;
         size += part++->length) {
        require(size + part->length <= (is_inline ? pair->cap.max_inline_data : mtu),
                "a packet fits the MTU, and if it is inline, max_inline_data");
        require(is_inline || find_registered(context, part, 0), "a send's bytes are registered");
        memcpy(packet.payload + size, (void *)(uintptr_t)part->addr, part->length);
    }
    require(size <= (size_t)128 << attribute(context, "path_mtu", IBV_MTU_4096),
            "a packet fits its path");
    struct sockaddr_in address = socket_of(request->wr.ud.remote_qpn);
    if (!attribute(context, "cut", 0))
        sendto(pair->socket, &packet, offsetof(struct packet, payload) + size, 0,
               (struct sockaddr *)&address, sizeof address);
}

/* The ends of a connection tell each other their process, which is 0 until then. */
static void introduce(const struct pair *pair, uint32_t qpn)
{
    struct sockaddr_in address = socket_of(qpn);
    sendto(pair->socket, &(pid_t){ getpid() }, sizeof(pid_t), 0, (struct sockaddr *)&address,
           sizeof address);
}

static pid_t peer_of(const struct pair *pair)
{
    pid_t peer = 0;
    recv(pair->socket, &peer, sizeof peer, MSG_PEEK);
    return peer;
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *request,
                     UNUSED struct ibv_send_wr **bad)
{
    struct pair *pair = pair_of(qp);
    require(qp->state >= IBV_QPS_RTS, "a queue pair is ready before it sends");
    for (; request; request = request->next) {
        require(pair->sent - pair->finished < pair->cap.max_send_wr,
                "a send queue never overflows");
        require((unsigned)request->num_sge <= pair->cap.max_send_sge, "max_send_sge is kept to");
        require(!(request->send_flags & IBV_SEND_INLINE) ||
                    request->sg_list->length <= pair->cap.max_inline_data,
                "max_inline_data is kept to");
        bool is_datagram = qp->qp_type == IBV_QPT_UD;
        struct handle *to =
            is_datagram ? container_of(request->wr.ud.ah, struct handle, public) : nullptr;
        pair->handles[pair->sent++ % pair->cap.max_send_wr] = to;
        struct completion outcome = { { request->wr_id, .qp_num = qp->qp_num }, pair, pair->sent };
        if (to)
            to->in_use++;
        if (qp->state == IBV_QPS_ERR)
            outcome.public.status = IBV_WC_WR_FLUSH_ERR;
        else if (!to && pair->sent == attribute(qp->context, "connection_lasts", 0))
            outcome.public.status = IBV_WC_RETRY_EXC_ERR;
        else if (!to)
            outcome.public.status = connected_work(qp, request, peer_of(pair));
        else if (pair->sent % attribute(qp->context, "fail_every", UINT64_MAX) == 0)
            outcome.public.status = IBV_WC_LOC_QP_OP_ERR;
        else
            transmit(pair, request);
        if (outcome.public.status)
            fail_pair(pair);
        if (outcome.public.status || request->send_flags & IBV_SEND_SIGNALED)
            complete(qp->send_cq, outcome);
    }
    return 0;
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *request,
                     UNUSED struct ibv_recv_wr **bad)
{
    struct pair *pair = pair_of(qp);
    require(qp->state != IBV_QPS_RESET, "a queue pair has left the reset state before it receives");
    for (; request; request = request->next) {
        require(pair->posted - pair->filled < pair->cap.max_recv_wr,
                "a receive queue never overflows");
        require(request->num_sge == 1 &&
                    find_registered(qp->context, request->sg_list, IBV_ACCESS_LOCAL_WRITE),
                "a receive's bytes are registered");
        pair->receives[pair->posted++ % pair->cap.max_recv_wr] =
            (struct receive){ request->wr_id, *request->sg_list };
    }
    if (qp->state == IBV_QPS_ERR)
        fail_pair(pair);
    return 0;
}

const struct ibv_context_ops queue_ops = { .poll_cq = poll_cq,
                                           .req_notify_cq = req_notify_cq,
                                           .post_send = post_send,
                                           .post_recv = post_recv };

/* ---- Queue pairs ---- */

static int bind_socket(uint32_t *qpn)
{
    struct sockaddr_in address = socket_of(0);
    socklen_t size = sizeof address;
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    require(fd < 0 || (setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){ 4 * MIB }, sizeof(int)) == 0 &&
                       bind(fd, (struct sockaddr *)&address, size) == 0 &&
                       getsockname(fd, (struct sockaddr *)&address, &size) == 0),
            "loopback is up");
    *qpn = ntohs(address.sin_port);
    return fd;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
    struct ibv_device_attr limits;
    ibv_query_device(pd->context, &limits);
    const struct ibv_qp_cap *cap = &attr->cap;
    require(max_size(cap->max_send_wr, cap->max_recv_wr) <= (size_t)limits.max_qp_wr &&
                max_size(cap->max_send_sge, cap->max_recv_sge) <= (size_t)limits.max_sge,
            "max_qp_wr and max_sge are kept to");
    uint32_t qpn;
    errno = EINVAL;
    int fd =
        cap->max_inline_data <= attribute(pd->context, "max_inline", 512) ? bind_socket(&qpn) : -1;
    if (fd < 0)
        return nullptr;
    struct pair *pair = make_object(pd->context, sizeof *pair);
    *pair = (struct pair){ .public = { pd->context, attr->qp_context, pd, attr->send_cq,
                                       attr->recv_cq, .qp_num = qpn, .qp_type = attr->qp_type },
                           .cap = *cap,
                           .socket = fd,
                           .handles = calloc(cap->max_send_wr + 1, sizeof(struct handle *)),
                           .receives = calloc(cap->max_recv_wr + 1, sizeof *pair->receives) };
    if (attr->qp_type == IBV_QPT_UD)
        cq_of(attr->recv_cq)->receiver = pair;
    return &pair->public;
}

static void record_change(const struct ibv_qp *qp, const struct ibv_qp_attr *attr, int mask)
{
    const char *type = qp->qp_type == IBV_QPT_UD ? "ud" : "rc";
    if (mask & IBV_QP_PKEY_INDEX)
        record("%s pkey=%#x\n", type, pair_of((struct ibv_qp *)qp)->pkey);
    if (mask & IBV_QP_AV)
        record_address(type, &attr->ah_attr);
    if (mask & IBV_QP_PATH_MTU)
        record("%s mtu=%u\n", type, attr->path_mtu);
    if (mask & IBV_QP_TIMEOUT)
        record("%s timeout=%u\n", type, attr->timeout);
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
    static const int datagram_masks[IBV_QPS_UNKNOWN] = { [IBV_QPS_INIT] = IBV_QP_PKEY_INDEX |
                                                                          IBV_QP_PORT | IBV_QP_QKEY,
                                                         [IBV_QPS_RTS] = IBV_QP_SQ_PSN };
    struct pair *pair = pair_of(qp);
    enum ibv_qp_state state = attr->qp_state;
    require(state == IBV_QPS_RESET || state == IBV_QPS_ERR || state == qp->state + 1,
            "states come in order");
    require(qp->qp_type != IBV_QPT_UD || mask == (IBV_QP_STATE | datagram_masks[state]),
            "each change of state has its attributes");
    qp->state = state;
    if (state == IBV_QPS_INIT) {
        ibv_query_pkey(qp->context, 1, attr->pkey_index, &pair->pkey);
        pair->pkey = be16toh(pair->pkey);
        pair->qkey = attr->qkey;
    } else if (state == IBV_QPS_RESET) {
        finish_sends(pair, pair->sent);
        pair->filled = pair->posted;
    }
    record_change(qp, attr, mask);
    if (qp->qp_type == IBV_QPT_RC)
        connected_change(qp, attr, mask);
    if (mask & IBV_QP_DEST_QPN)
        introduce(pair, attr->dest_qp_num);
    return 0;
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
    struct pair *pair = pair_of(qp);
    struct cq *cq = cq_of(qp->send_cq);
    for (int i = 0; i < cq->public.cqe; i++)
        if (cq->entries[i].sender == pair)
            cq->entries[i].sender = nullptr;
    if (qp->qp_type == IBV_QPT_UD) {
        set_armed(cq_of(qp->recv_cq), false);
        cq_of(qp->recv_cq)->receiver = nullptr;
    }
    connected_forget(qp);
    finish_sends(pair, pair->sent);
    close(pair->socket);
    free(pair->handles);
    free(pair->receives);
    return free_object(qp->context, pair);
}
