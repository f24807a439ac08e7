/* What an endpoint waits for, in the lines of base/inquiry.h. Nothing is changed. */
#include "base/inquiry.h"
#include "psm/bulk/transfer.h"
#include "psm/mq/mq.h"
#include "psm/rma/rma.h"
#include <inttypes.h>

enum { LISTED_OF_EACH_KIND = 64, TEXT_SIZE = 128 };
constexpr nsec_t LOCK_PATIENCE = SEC;

enum kind { SEND, RECEIVE, UNRECEIVED, PEER, KINDS };
static const char *const kind_names[KINDS] = { "send", "receive", "unexpected", "peer" };
static const skua_tag every_bit = { UINT64_MAX, UINT32_MAX };

struct writer {
    FILE *out;
    skua_ep *ep;
    size_t seen[KINDS];
};

static bool has_room(struct writer *writer, enum kind kind)
{
    return writer->seen[kind]++ < LISTED_OF_EACH_KIND;
}

/* An epid of 0 stands for none. */
static void write_line(FILE *out, const char *kind, uint64_t epid, size_t count, const char *what,
                       const char *state)
{
    fprintf(out, "%s\t", kind);
    if (epid)
        fprintf(out, "0x%016" PRIx64, epid);
    fprintf(out, "\t%zu\t%.*s\t%s\n", count, (int)strcspn(what, "\t\n"), what, state);
}

static void describe_tag(skua_tag tag, skua_tag mask, char *text, size_t size)
{
    int used = snprintf(text, size, "tag 0x%" PRIx32 ":0x%" PRIx64, tag.high, tag.low);
    if (mask.low != every_bit.low || mask.high != every_bit.high)
        snprintf(text + used, size - (size_t)used, " under mask 0x%" PRIx32 ":0x%" PRIx64,
                 mask.high, mask.low);
}

static void write_message(struct writer *writer, enum kind kind, const skua_match *match,
                          size_t bytes, const char *state)
{
    if (!has_room(writer, kind))
        return;
    char tag[TEXT_SIZE] = "";
    (writer->ep->opts.describe_tag ?: describe_tag)(match->tag, match->mask, tag, sizeof tag);
    write_line(writer->out, kind_names[kind], match->source ? match->source->epid : 0, bytes, tag,
               state);
}

static void write_request(struct writer *writer, enum kind kind, const struct request *request,
                          const char *state)
{
    const skua_status *status = &request->status;
    write_message(writer, kind, &(skua_match){ status->peer, status->tag, every_bit },
                  status->length, state);
}

static void write_transfers(struct writer *writer, skua_epaddr *peer, struct list *transfers)
{
    list_each (link, transfers) {
        struct transfer *transfer = container_of(link, struct transfer, link);
        if (ids_find(&writer->ep->source_ids, transfer->id) != transfer)
            write_request(writer, RECEIVE, transfer->request, "matched, and waits for data");
        else if (transfers == &peer->passive)
            write_request(writer, SEND, transfer->request, "waits for the peer to receive it");
        else
            write_request(writer, SEND, transfer->request, "matched, and under way");
    }
}

static void write_queued_sends(struct writer *writer, skua_epaddr *peer)
{
    list_each (link, &peer->outbox) {
        const struct request *request = mq_queued_send(container_of(link, struct outgoing, link));
        if (request)
            write_request(writer, SEND, request, "queued until the peer takes more");
    }
}

static void write_posted(struct posted *receive, void *writer)
{
    const struct request *request = container_of(receive, struct request, posted);
    write_message(writer, RECEIVE,
                  &(skua_match){ receive->key.source, receive->key.tag, receive->mask },
                  request->into.capacity, "no message has matched");
}

static void write_unreceived(struct writer *writer, struct list *messages, const char *state)
{
    list_each (link, messages) {
        const skua_message *message = message_of(link);
        write_message(writer, UNRECEIVED,
                      &(skua_match){ message->key.source, message->key.tag, every_bit },
                      message->length, state);
    }
}

/* Returns false if there is nothing to say. */
static bool describe_peer(skua_epaddr *peer, char text[TEXT_SIZE])
{
    size_t queued = 0;
    list_each (link, &peer->outbox)
        queued++;
    if (peer->error)
        return snprintf(text, TEXT_SIZE, "lost: %s", skua_strerror(peer->error));
    if (queued)
        return snprintf(text, TEXT_SIZE, "takes no more; %zu messages are queued for it", queued);
    if (peer->rma && peer->rma->live_count)
        return snprintf(text, TEXT_SIZE, "has yet to complete %zu one-sided operations",
                        peer->rma->live_count);
    if (peer->am_credit <= 0)
        return snprintf(text, TEXT_SIZE, "has yet to handle our active messages");
    if (peer->inbound.ops)
        return snprintf(text, TEXT_SIZE, "has sent %zu bytes of a message of %zu",
                        peer->inbound.offset, peer->inbound.length);
    return false;
}

static void write_peers(struct writer *writer, bool notable)
{
    list_each (link, &writer->ep->peers) {
        skua_epaddr *peer = container_of(link, skua_epaddr, peers_link);
        char state[TEXT_SIZE] = INQUIRY_PEER_IS_WELL;
        if (describe_peer(peer, state) == notable && has_room(writer, PEER))
            write_line(writer->out, kind_names[PEER], peer->epid, 0, skua_epaddr_transport(peer),
                       state);
    }
}

static void write_all(struct writer *writer)
{
    skua_ep *ep = writer->ep;
    list_each (link, &ep->peers) {
        skua_epaddr *peer = container_of(link, skua_epaddr, peers_link);
        write_transfers(writer, peer, &peer->sources);
        write_transfers(writer, peer, &peer->sinks);
        write_transfers(writer, peer, &peer->passive);
        write_queued_sends(writer, peer);
    }
    posted_each(&ep->posted, write_posted, writer);
    write_unreceived(writer, &ep->unexpected.line, "no receive has matched");
    write_unreceived(writer, &ep->claimed, "claimed by a probe");
    write_peers(writer, true);
    write_peers(writer, false);
    for (enum kind kind = 0; kind < KINDS; kind++)
        if (writer->seen[kind] > LISTED_OF_EACH_KIND)
            write_line(writer->out, "more", 0, writer->seen[kind] - LISTED_OF_EACH_KIND,
                       kind_names[kind], "");
}

static const char *activity(const skua_ep *ep, bool has_polled)
{
    if (ep->closing)
        return "closing";
    if (ep->has_sleeper || ep->armed)
        return "asleep in a wait";
    return has_polled ? "polling" : "away: it computes, or waits outside Skua";
}

void pending_write(skua_ep *ep, bool has_polled, FILE *out)
{
    struct seat *owner;
    bool locked = lock_try_visit(&ep->lock, LOCK_PATIENCE, &owner);
    write_line(out, "endpoint", skua_ep_epid(ep), 0, "",
               locked ? activity(ep, has_polled)
                      : "locked: it stays in a handler or callback, or holds skua_ep_lock");
    if (!locked)
        return;
    write_all(&(struct writer){ .out = out, .ep = ep });
    lock_end_visit(&ep->lock, owner);
}
