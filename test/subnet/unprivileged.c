#include "test/subnet/unprivileged.h"

#include "base/compiler.h"
#include <errno.h>
#include <infiniband/ib.h>
#include <infiniband/umad.h>
#include <rdma/rdma_cma.h>
#include <string.h>
#include <unistd.h>

unsigned stand_in_ids, stand_in_routes, stand_in_unready, stand_in_refusals;

struct channel {
    struct rdma_event_channel public;
    int writer;
};

struct id {
    struct rdma_cm_id public;
    struct ibv_sa_path_rec path;
    unsigned attempts, unacknowledged;
};

int umad_open_port(UNUSED const char *ca_name, UNUSED int portnum)
{
    errno = EACCES;
    return -EIO;
}

struct rdma_event_channel *rdma_create_event_channel(void)
{
    int ends[2];
    struct channel *channel = malloc(sizeof *channel);
    if (!channel || pipe(ends))
        abort();
    *channel = (struct channel){ { ends[0] }, ends[1] };
    return &channel->public;
}

void rdma_destroy_event_channel(struct rdma_event_channel *channel)
{
    close(channel->fd);
    close(((struct channel *)channel)->writer);
    free(channel);
}

int rdma_create_id(struct rdma_event_channel *channel, struct rdma_cm_id **id, void *context,
                   enum rdma_port_space ps)
{
    struct id *made = calloc(1, sizeof *made);
    if (!made || ps != RDMA_PS_IB)
        abort();
    made->public = (struct rdma_cm_id){ .channel = channel, .context = context };
    *id = &made->public;
    stand_in_ids++;
    return 0;
}

int rdma_destroy_id(struct rdma_cm_id *id)
{
    if (((struct id *)id)->unacknowledged)
        abort(); /* The real one would wait for ever. */
    free(id);
    stand_in_ids--;
    return 0;
}

static int post(struct rdma_cm_id *id, enum rdma_cm_event_type type, int status)
{
    struct rdma_cm_event event = { .id = id, .event = type, .status = status };
    return write(((struct channel *)id->channel)->writer, &event, sizeof event) < 0 ? -1 : 0;
}

int rdma_get_cm_event(struct rdma_event_channel *channel, struct rdma_cm_event **event)
{
    static struct rdma_cm_event latest;
    if (read(channel->fd, &latest, sizeof latest) < 0)
        return -1;
    ((struct id *)latest.id)->unacknowledged++;
    *event = &latest;
    return 0;
}

int rdma_ack_cm_event(struct rdma_cm_event *event)
{
    ((struct id *)event->id)->unacknowledged--;
    memset(event, 0, sizeof *event);
    return 0;
}

int rdma_resolve_addr(struct rdma_cm_id *id, struct sockaddr *src_addr, struct sockaddr *dst_addr,
                      UNUSED int timeout_ms)
{
    const struct sockaddr_ib *from = (const void *)src_addr, *to = (const void *)dst_addr;
    struct ibv_sa_path_rec *path = &((struct id *)id)->path;
    if (from->sib_family != AF_IB || to->sib_family != AF_IB || from->sib_pkey != to->sib_pkey)
        abort();
    *path = (struct ibv_sa_path_rec){ .dlid = htobe16(to->sib_addr.sib_raw[15]),
                                      .slid = htobe16(2),
                                      .flow_label = htobe32(0x12345),
                                      .hop_limit = 1,
                                      .pkey = from->sib_pkey,
                                      .sl = 3,
                                      .mtu = 4,
                                      .rate = 16,
                                      .packet_life_time = 18 };
    memcpy(&path->sgid, &from->sib_addr, sizeof path->sgid);
    memcpy(&path->dgid, &to->sib_addr, sizeof path->dgid);
    return post(id, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
}

int rdma_resolve_route(struct rdma_cm_id *id, UNUSED int timeout_ms)
{
    struct id *self = (struct id *)id;
    uint64_t guid = be64toh(self->path.dgid.global.interface_id);
    stand_in_routes++;
    if (stand_in_unready) {
        stand_in_unready--;
        errno = EAGAIN;
        return -1;
    }
    if (stand_in_refusals) {
        stand_in_refusals--;
        return post(id, RDMA_CM_EVENT_ROUTE_ERROR, -EINVAL);
    }
    if (guid == GUID_IN_ACM)
        self->path.pkey = htobe16(0xffff);
    if (guid == GUID_SILENT)
        return 0;
    if (guid == GUID_SLOW && !self->attempts++)
        return post(id, RDMA_CM_EVENT_ROUTE_ERROR, -ETIMEDOUT);
    if (guid == GUID_UNKNOWN || (guid == GUID_IN_JOB && be16toh(self->path.pkey) != 0x8010))
        return post(id, RDMA_CM_EVENT_ROUTE_ERROR, -EINVAL);
    id->route.path_rec = &self->path;
    id->route.num_paths = 1;
    return post(id, RDMA_CM_EVENT_ROUTE_RESOLVED, 0);
}
