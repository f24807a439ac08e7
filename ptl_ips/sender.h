/* Decides what to send and when, from acknowledgements and the time. It never sees the bytes.
 *
 * Every packet carries a mark, which counts all that has been sent, and the receiver echoes the
 * highest it has seen. Whatever was sent before the echo and is not acknowledged is lost. */
#ifndef PTL_IPS_SENDER_H
#define PTL_IPS_SENDER_H

#include "base/list.h"
#include "ptl_ips/blocks.h"
#include "ptl_ips/congestion.h"
#include "ptl_ips/ranges.h"

/* Keeps packets small on a path that refuses large ones, or drops them and says nothing. */
struct narrowing {
    uint16_t limit;  /* Of packets, until `until`. */
    uint16_t doubt;  /* Packets above this size have been getting lost, */
    uint8_t strikes; /* for so many round trips in a row. */
    nsec_t last_strike, until;
};

struct sender {
    uint64_t acked, sent;
    uint64_t limit; /* The end of the receiver's window. */
    uint32_t mark, echo;
    uint32_t urged; /* The mark of the last packet that asked for a prompt answer. */
    uint32_t share; /* What may queue up at the receiver. */
    uint32_t pipe;  /* What the path holds with no queue. */
    unsigned tries; /* Probes since the last answer. */
    nsec_t last_sent;
    nsec_t reordering; /* How long a packet that was overtaken gets to turn up. */
    nsec_t judge_at;   /* When that is over for the oldest flight. */
    struct rtt rtt;
    struct congestion congestion;
    struct narrowing narrowing;
    struct list flights; /* In the order sent. */
    struct list lost;
    struct ranges early; /* As last reported. */
};

/* One train's worth of the stream. */
struct plan {
    uint64_t start;
    size_t size;
    size_t packet_size;
    uint32_t mark; /* At start. */
    bool urgent;
};

void sender_init(struct sender *sender, uint64_t seq, uint32_t mark, size_t window,
                 uint32_t round_trip);
void sender_fini(struct sender *sender, struct block_cache *blocks);

/* Whether an acknowledgement names only what has been sent. */
static inline bool sender_believes(const struct sender *sender, const struct wire_header *header)
{
    return !seq_before(sender->sent, header->ack) && !mark_before(sender->mark, header->echo);
}

/* Takes in one that it believes. early is nullptr unless the packet lists ranges. */
void sender_hear(struct sender *sender, struct block_cache *blocks,
                 const struct wire_header *header, const struct ranges *early, nsec_t now);

/* Holds packets to this size for a while. After that, larger ones get another try. */
void sender_narrow(struct sender *sender, size_t packet_size, nsec_t now);
/* The largest packet to use now, where the link allows `most`. */
size_t sender_packet_size(const struct sender *sender, size_t most, nsec_t now);

/* Chooses up to `most` bytes of a stream that is queued up to end; false if none may go. */
bool sender_plan(struct sender *sender, struct block_cache *blocks, uint64_t end, size_t most,
                 struct plan *plan);
/* Likewise for exactly size new bytes; false unless all may go, and none are lost. */
bool sender_plan_whole(const struct sender *sender, size_t size, struct plan *plan);
/* A small packet, perhaps empty, whose answer shows what has been lost. */
void sender_plan_probe(const struct sender *sender, struct plan *plan);

/* Gives a record to pass to sender_sent or sender_unsent, or nullptr if out of memory. */
struct flight *sender_prepare(struct block_cache *blocks);
/* The plan may have been cut short. */
void sender_sent(struct sender *sender, struct flight *flight, const struct plan *plan, nsec_t now);
void sender_unsent(struct block_cache *blocks, struct flight *flight);

/* When to call sender_expire: NEVER if all up to end has been acknowledged. */
nsec_t sender_deadline(const struct sender *sender, uint64_t end);
/* Returns whether to send a probe. */
bool sender_expire(struct sender *sender, struct block_cache *blocks, uint64_t end, nsec_t now);

#endif
