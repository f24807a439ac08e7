#include "subnet/port.h"

#include "base/memfd.h"
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>

enum { KERNEL_RMPP_RETRIES = 5, STRAGGLER_WAIT_MS = 50, LONGEST_AWAIT_MS = 600 * 1000 };

static bool reserve(struct umad_buffer *buffer, size_t size)
{
    if (size <= buffer->capacity)
        return true;
    void *umad = calloc(1, sizeof(ib_user_mad_t) + size);
    if (!umad)
        return false;
    free(buffer->umad);
    *buffer = (struct umad_buffer){ umad, size };
    return true;
}

static enum agent agent_for(const struct umad_hdr *header)
{
    switch (header->mgmt_class) {
    case UMAD_CLASS_SUBN_LID_ROUTED:
        return AGENT_BY_LID;
    case UMAD_CLASS_SUBN_DIRECTED_ROUTE:
        return AGENT_DIRECTED;
    default:
        return method_is_response(header->method) ? AGENT_SERVER : AGENT_QUERIES;
    }
}

static int port_send(struct wire *wire, const struct packet *packet)
{
    struct port *port = container_of(wire, struct port, wire);
    if (!reserve(&port->out, packet->size))
        return ENOMEM;
    void *umad = port->out.umad;
    memcpy(umad_get_mad(umad), packet->bytes, packet->size);
    /* Under the old ABI, the MAD starts where the P_Key index would be. */
    memcpy(umad_get_mad_addr(umad), &packet->peer, offsetof(ib_mad_addr_t, pkey_index));
    umad_set_pkey(umad, packet->peer.pkey_index);

    /* Requests are retried by the exchange. The kernel's count is for the segments of a table. */
    enum agent agent = agent_for(packet->bytes);
    int retries = agent == AGENT_SERVER ? KERNEL_RMPP_RETRIES : 0;
    int await = packet->await ? (int)earlier(packet->await / MSEC + 1, LONGEST_AWAIT_MS) : 0;
    if (umad_send(port->fd, port->agents[agent], umad, (int)packet->size, await, retries) < 0)
        return errno;
    port->unanswered += await != 0;
    return 0;
}

bool port_receive(struct port *port, struct packet *packet)
{
    for (;;) {
        void *umad = port->in.umad;
        int size = (int)port->in.capacity;
        if (umad_recv(port->fd, umad, &size, 0) < 0) {
            if (errno == ENOSPC && (size_t)size > port->in.capacity &&
                reserve(&port->in, (size_t)size))
                continue;
            return false;
        }
        port->unanswered -= port->unanswered > 0;
        /* With a status, it is a request of ours that has timed out; we keep time ourselves. */
        if (umad_status(umad))
            continue;
        *packet = (struct packet){
            .bytes = umad_get_mad(umad),
            .size = (size_t)size,
            .peer = *umad_get_mad_addr(umad),
        };
        packet->peer.pkey_index = (uint16_t)umad_get_pkey(umad);
        return true;
    }
}

/* Takes over the P_Key table. */
static void adopt(struct port *port, const umad_port_t *found)
{
    free((void *)port->wire.pkeys);
    port->wire.pkeys = found->pkeys;
    port->wire.pkey_count = found->pkeys_size;
    port->vantage = (struct vantage){
        .prefix = be64toh(found->gid_prefix),
        .lid = (uint16_t)found->base_lid,
        .sm_lid = (uint16_t)found->sm_lid,
        .lmc = (uint8_t)found->lmc,
        .sm_sl = (uint8_t)found->sm_sl,
        .state = (uint8_t)found->state,
    };
}

void port_reread(struct port *port)
{
    umad_port_t found;
    if (umad_get_port(port->device, port->number, &found) == 0)
        adopt(port, &found);
}

static skua_subnet_err find_port(struct port *port, const char *device, unsigned number)
{
    umad_port_t found = { .portnum = 0 };
    if (number > LAST_PORT || (device && strlen(device) >= sizeof port->device) ||
        umad_get_port(device, (int)number, &found) < 0) {
        if (number)
            return fail(SKUA_SUBNET_ERR_NO_DEVICE, "no InfiniBand device%s%s has a port %u",
                        device ? " named " : "", device ? device : "", number);
        return fail(SKUA_SUBNET_ERR_NO_DEVICE, "there is no InfiniBand device%s%s in %s",
                    device ? " named " : "", device ? device : "", SYS_INFINIBAND);
    }
    adopt(port, &found);
    memcpy(port->device, found.ca_name, sizeof port->device);
    port->number = found.portnum;
    port->guid = be64toh(found.port_guid);
    if (!strcmp(found.link_layer, "Ethernet"))
        return fail(SKUA_SUBNET_ERR_NO_DEVICE,
                    "%s port %d is RoCE, not an InfiniBand device: it has no subnet manager",
                    port->device, port->number);
    return SKUA_SUBNET_OK;
}

static skua_subnet_err open_umad(struct port *port)
{
    errno = 0;
    int fd = umad_open_port(port->device, port->number);
    if (fd < 0) {
        port->refusal = fd == -EIO && errno ? errno : ENOENT;
        return SKUA_SUBNET_OK;
    }
    port->fd = fd;
    fcntl(fd, F_SETFD, FD_CLOEXEC);
    if (!reserve(&port->in, MAD_SIZE))
        return out_of_memory();
    port->agents[AGENT_QUERIES] =
        umad_register(fd, UMAD_CLASS_SUBN_ADM, UMAD_SA_CLASS_VERSION, UMAD_RMPP_VERSION, nullptr);
    if (port->agents[AGENT_QUERIES] < 0)
        return fail(SKUA_SUBNET_ERR_SYSTEM, "cannot register for SA queries on %s: %m",
                    port->device);
    /* These two fail on a virtual function, which can still ask the SA. */
    port->agents[AGENT_BY_LID] =
        umad_register(fd, UMAD_CLASS_SUBN_LID_ROUTED, SMP_CLASS_VERSION, 0, nullptr);
    port->agents[AGENT_DIRECTED] =
        umad_register(fd, UMAD_CLASS_SUBN_DIRECTED_ROUTE, SMP_CLASS_VERSION, 0, nullptr);
    return SKUA_SUBNET_OK;
}

skua_subnet_err port_open(struct port *port, const char *device, unsigned number)
{
    *port = (struct port){ .wire.send = port_send, .fd = -1, .issm = -1 };
    for (size_t i = 0; i < AGENT_COUNT; i++)
        port->agents[i] = -1;
    skua_subnet_err err = find_port(port, device, number);
    return err ? err : open_umad(port);
}

/* The ibsim simulator's client library crashes or hangs on a MAD that comes after the close, such
 * as a second answer to a request that was repeated. */
static void await_stragglers(struct port *port)
{
    struct packet packet;
    while (port->unanswered && umad_poll(port->fd, STRAGGLER_WAIT_MS) == 0) {
        long before = port->unanswered;
        port_receive(port, &packet);
        if (port->unanswered == before)
            return;
    }
}

void port_close(struct port *port)
{
    port->unanswered += port->issm >= 0 ? 2 : 0; /* Traps tell of an SM's coming and going. */
    close_fd(&port->issm);
    await_stragglers(port);
    if (port->fd >= 0)
        umad_close_port(port->fd);
    free((void *)port->wire.pkeys);
    free(port->in.umad);
    free(port->out.umad);
}

skua_subnet_err port_check_active(const struct port *port)
{
    if (port_is_active(port))
        return SKUA_SUBNET_OK;
    if (port->vantage.state <= PORT_DOWN)
        return fail(SKUA_SUBNET_ERR_NO_SM, "%s port %d is down: it has no link", port->device,
                    port->number);
    return fail(SKUA_SUBNET_ERR_NO_SM, "no subnet manager has set up %s port %d", port->device,
                port->number);
}

skua_subnet_err port_require(const struct port *port, enum agent agent)
{
    if (port->agents[agent] >= 0)
        return SKUA_SUBNET_OK;
    if (port->fd >= 0)
        return fail(SKUA_SUBNET_ERR_PERMISSION, "%s port %d gives no permission to send SMPs",
                    port->device, port->number);
    return fail(SKUA_SUBNET_ERR_PERMISSION, "cannot open the umad device of %s port %d: %s (%s)",
                port->device, port->number, strerror(port->refusal),
                port->refusal == ENOENT ? "is the ib_umad module loaded?"
                                        : "it is usually for root alone");
}

skua_subnet_err port_listen(struct port *port, bool user_rmpp)
{
    char path[PATH_MAX];
    if (umad_get_issm_path(port->device, port->number, path, sizeof path) < 0)
        return fail(SKUA_SUBNET_ERR_NO_DEVICE, "%s has no issm device", port->device);
    port->issm = open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
    if (port->issm < 0 && errno == EAGAIN)
        return fail(SKUA_SUBNET_ERR_SA_RUNNING, "a subnet manager is running on this port");
    if (port->issm < 0)
        return fail(SKUA_SUBNET_ERR_PERMISSION, "cannot open %s: %m", path);

    long methods[16 / sizeof(long)] = { 1L << UMAD_METHOD_GET | 1L << UMAD_METHOD_SET |
                                        1L << UMAD_SA_METHOD_GET_TABLE |
                                        1L << UMAD_SA_METHOD_GET_TRACE_TABLE |
                                        1L << UMAD_SA_METHOD_GET_MULTI |
                                        1L << UMAD_SA_METHOD_DELETE };
    /* An agent without an RMPP version gets and sends segments one by one. */
    port->agents[AGENT_SERVER] = umad_register(port->fd, UMAD_CLASS_SUBN_ADM, UMAD_SA_CLASS_VERSION,
                                               user_rmpp ? 0 : UMAD_RMPP_VERSION, methods);
    if (port->agents[AGENT_SERVER] >= 0)
        return SKUA_SUBNET_OK;
    close_fd(&port->issm);
    return fail(SKUA_SUBNET_ERR_SA_RUNNING, "cannot take the SA's methods on this port: %m");
}
