#include "test/subnet/fake_umad.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

struct fake_umad fake_umad;

static int ends[2];

struct queued {
    void *message;
    size_t size;
};

int umad_get_port(UNUSED const char *ca_name, UNUSED int portnum, umad_port_t *port)
{
    static const uint16_t pkeys[] = { 0x7fff, 0, 0x8010 };
    *port = (umad_port_t){
        .ca_name = "fake0",
        .portnum = 1,
        .base_lid = 2,
        .sm_lid = 1,
        .state = 4,
        .gid_prefix = htobe64(IB_DEFAULT_SUBN_PREFIX),
        .port_guid = htobe64((uint64_t)getpid() << 16),
        .pkeys_size = COUNT_OF(pkeys),
        .pkeys = malloc(sizeof pkeys),
    };
    if (!port->pkeys)
        return -ENOMEM;
    memcpy(port->pkeys, pkeys, sizeof pkeys);
    snprintf(port->link_layer, sizeof port->link_layer, "%s",
             fake_umad.link_layer ? fake_umad.link_layer : "InfiniBand");
    return 0;
}

int umad_open_port(UNUSED const char *ca_name, UNUSED int portnum)
{
    errno = EACCES;
    return fake_umad.denied || pipe2(ends, O_NONBLOCK) ? -EIO : ends[0];
}

static struct queued head;

static bool peek(void)
{
    return head.message || read(ends[0], &head, sizeof head) > 0;
}

static void pop(void)
{
    free(head.message);
    head.message = nullptr;
}

int umad_close_port(UNUSED int portid)
{
    while (peek())
        pop();
    return close(ends[0]) | close(ends[1]);
}

int umad_get_issm_path(UNUSED const char *ca_name, UNUSED int portnum, char path[], int max)
{
    snprintf(path, (size_t)max, "/dev/null");
    return 0;
}

/* A client's agent has the number of its class, and a server's is 0. */
int umad_register(UNUSED int portid, int mgmt_class, UNUSED int mgmt_version, uint8_t rmpp_version,
                  long method_mask[16 / sizeof(long)])
{
    if (method_mask)
        return rmpp_version ? -EPERM : 0;
    return rmpp_version == (mgmt_class == UMAD_CLASS_SUBN_ADM) ? mgmt_class : -EPERM;
}

int umad_send(UNUSED int portid, int agentid, void *umad, int length, int timeout_ms,
              UNUSED int retries)
{
    struct packet packet = { .bytes = umad_get_mad(umad), .size = (size_t)length };
    union mad mad;
    if (!packet_head(&packet, &mad) ||
        agentid != (method_is_response(mad.header.method) ? 0 : mad.header.mgmt_class))
        abort();
    /* Without a timeout, the kernel would let no answer to a request in. */
    if (timeout_ms || !agentid || mad.sa.rmpp_hdr.rmpp_type)
        fake_umad.on_send(&mad);
    return 0;
}

int umad_poll(UNUSED int portid, UNUSED int timeout_ms)
{
    return peek() ? 0 : -ETIMEDOUT;
}

void fake_umad_deliver(const void *message, size_t size)
{
    struct queued queued = { malloc(size + 1), size };
    if (!queued.message || write(ends[1], &queued, sizeof queued) < 0)
        abort();
    memcpy(queued.message, message, size);
} /* NOLINT(clang-analyzer-unix.Malloc): the pipe has it. */

int umad_recv(UNUSED int portid, void *umad, int *length, UNUSED int timeout_ms)
{
    if (!peek())
        return -errno;
    bool fits = head.size <= (size_t)*length;
    *length = (int)head.size;
    if (!fits)
        return -(errno = ENOSPC);
    memset(umad, 0, umad_size());
    umad_set_addr(umad, 2, 1, 0, 0);
    memcpy(umad_get_mad(umad), head.message, head.size);
    pop();
    return 0;
}
