/* The reliable multi-packet protocol for the SA class, in both roles. It does no I/O and reads no
 * clock. A message is one SA header followed by any number of bytes. */
#ifndef SUBNET_RMPP_H
#define SUBNET_RMPP_H

#include "subnet/mad.h"

enum rmpp_type { RMPP_DATA = 1, RMPP_ACK, RMPP_STOP, RMPP_ABORT };
enum { RMPP_ACTIVE = UMAD_RMPP_FLAG_ACTIVE, RMPP_FIRST = 2, RMPP_LAST = 4 };

enum rmpp_status {
    RMPP_NO_RESOURCES = 1, /* The one reason for a STOP. */
    RMPP_TOO_SLOW = 118,
    RMPP_BAD_LENGTH,
    RMPP_BAD_FIRST,
    RMPP_BAD_TYPE,
    RMPP_WINDOW_TOO_SMALL,
    RMPP_SEGMENT_TOO_BIG,
    RMPP_BAD_STATUS,
    RMPP_BAD_VERSION,
    RMPP_TOO_MANY_RETRIES,
};

enum rmpp_state { RMPP_RUNNING, RMPP_DONE, RMPP_FAILED };

struct rmpp_role {
    enum rmpp_state state;
    uint8_t status; /* Why it failed, at either end. */
    uint8_t owed;   /* The type of a control packet that is due, or 0. */
};

const char *rmpp_status_text(uint8_t status);

/* What the first segment announces for this many bytes after the SA header. */
size_t rmpp_payload_length(size_t data_size);

/* How the SA packet at the head of size bytes relates to RMPP. */
enum rmpp_form {
    RMPP_ABSENT,     /* No RMPP header was filled in, so nothing tells how long the message was. */
    RMPP_ASSEMBLED,  /* The kernel has put a whole message together. */
    RMPP_ONE_PACKET, /* A segment or a control packet, for one of the roles below. */
};
enum rmpp_form rmpp_form(const struct umad_sa_packet *head, size_t size);

/* Ends a transfer that no receiver wants any more. False if this packet needs no answer. */
bool rmpp_dismiss(const struct umad_sa_packet *stray, struct umad_sa_packet *out);

struct rmpp_sender {
    struct rmpp_role role;
    const uint8_t *message;
    size_t size;
    uint32_t total, acked, sent, window_last; /* Segments count from 1. */
    unsigned retries;
    nsec_t resend_at;
};

/* The message stays borrowed. */
void rmpp_sender_init(struct rmpp_sender *sender, const void *message, size_t size);
void rmpp_sender_input(struct rmpp_sender *sender, const struct umad_sa_packet *in);
/* False when nothing more is due before resend_at. */
bool rmpp_sender_output(struct rmpp_sender *sender, struct umad_sa_packet *out, nsec_t now);

/* Set limit, the most bytes to accept, and zero the rest. The owner frees message. */
struct rmpp_receiver {
    struct rmpp_role role;
    size_t limit;
    uint8_t *message;
    size_t size, capacity; /* size is valid once done. */
    uint32_t have;         /* All segments up to this one have come. */
    uint64_t ahead;        /* Bit n: so has segment have + 1 + n. */
    uint32_t acked, last;
    uint32_t announced; /* The first segment's payload length, which may be 0. */
    struct umad_sa_packet latest;
};

void rmpp_receiver_input(struct rmpp_receiver *receiver, const struct umad_sa_packet *in);
/* Gives up on a sender that has gone quiet. */
void rmpp_receiver_abort(struct rmpp_receiver *receiver);
bool rmpp_receiver_output(struct rmpp_receiver *receiver, struct umad_sa_packet *out);

#endif
