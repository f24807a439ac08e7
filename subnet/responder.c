#include "subnet/responder.h"

#include "subnet/rmpp.h"
#include "subnet/store.h"

/* With this many tables under way, a request for another is told "busy". */
enum { MAX_TRANSFERS = 64 };

struct table_transfer {
    struct list link;
    ib_mad_addr_t to;
    __be64 tid;
    struct rmpp_sender sender;
};

struct responder *responder_new(struct wire *wire, const skua_subnet_fabric *fabric, bool user_rmpp)
{
    struct responder *responder = malloc(sizeof *responder);
    if (responder) {
        *responder = (struct responder){ .wire = wire, .fabric = fabric, .user_rmpp = user_rmpp };
        list_init(&responder->transfers);
    }
    return responder;
}

static struct table_transfer *transfer_at(struct list *link)
{
    return container_of(link, struct table_transfer, link);
}

static void drop(struct responder *responder, struct table_transfer *transfer)
{
    list_remove(&transfer->link);
    responder->transfer_count--;
    free((void *)transfer->sender.message);
    free(transfer);
}

void responder_free(struct responder *responder)
{
    if (!responder)
        return;
    list_each (link, &responder->transfers)
        drop(responder, transfer_at(link));
    free(responder);
}

/* A response that cannot be sent is as good as lost: the requester will ask again. */
static void reply(const struct responder *responder, const void *bytes, size_t size,
                  ib_mad_addr_t to)
{
    responder->wire->send(responder->wire, &(struct packet){ bytes, size, to, 0 });
}

static void pump(struct responder *responder, struct table_transfer *transfer, nsec_t now)
{
    struct umad_sa_packet segment;
    while (rmpp_sender_output(&transfer->sender, &segment, now))
        reply(responder, &segment, sizeof segment, transfer->to);
    if (transfer->sender.role.state != RMPP_RUNNING)
        drop(responder, transfer);
}

static struct table_transfer *find(struct responder *responder, __be64 tid, __be16 lid)
{
    list_each (link, &responder->transfers)
        if (transfer_at(link)->tid == tid && transfer_at(link)->to.lid == lid)
            return transfer_at(link);
    return nullptr;
}

static void answer(struct responder *responder, const struct umad_sa_packet *request,
                   ib_mad_addr_t to, nsec_t now)
{
    if (request->mad_hdr.method == UMAD_SA_METHOD_GET_TABLE &&
        responder->transfer_count == MAX_TRANSFERS) {
        struct umad_sa_packet busy;
        store_bare_response(request, UMAD_STATUS_BUSY, &busy);
        reply(responder, &busy, sizeof busy, to);
        return;
    }
    size_t size;
    struct umad_sa_packet *response =
        store_answer(responder->fabric, request, be16toh(to.lid), &size);
    if (!response)
        return;
    struct table_transfer *transfer = nullptr;
    if (!responder->user_rmpp || !(response->rmpp_hdr.rmpp_rtime_flags & RMPP_ACTIVE))
        reply(responder, response, size, to);
    else
        transfer = malloc(sizeof *transfer);
    if (!transfer) {
        free(response);
        return;
    }
    *transfer = (struct table_transfer){ .to = to, .tid = request->mad_hdr.tid };
    rmpp_sender_init(&transfer->sender, response, size);
    list_append(&responder->transfers, &transfer->link);
    responder->transfer_count++;
    pump(responder, transfer, now);
}

void responder_input(struct responder *responder, const struct packet *packet, nsec_t now)
{
    union mad head;
    if (!packet_head(packet, &head) || packet->size < SA_HEADER_SIZE ||
        head.header.mgmt_class != UMAD_CLASS_SUBN_ADM || method_is_response(head.header.method))
        return;
    struct table_transfer *transfer = find(responder, head.header.tid, packet->peer.lid);
    bool control =
        rmpp_form(&head.sa, packet->size) != RMPP_ABSENT && head.sa.rmpp_hdr.rmpp_type != RMPP_DATA;
    if (transfer && control) {
        rmpp_sender_input(&transfer->sender, &head.sa);
        pump(responder, transfer, now);
    } else if (!transfer && !control) {
        answer(responder, &head.sa, packet_return_address(packet), now);
    }
}

void responder_run(struct responder *responder, nsec_t now)
{
    list_each (link, &responder->transfers)
        pump(responder, transfer_at(link), now);
}

nsec_t responder_deadline(const struct responder *responder)
{
    nsec_t deadline = NEVER;
    list_each (link, &responder->transfers)
        deadline = earlier(deadline, transfer_at(link)->sender.resend_at);
    return deadline;
}
