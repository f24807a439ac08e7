/* Keeps a sender from filling its peer's memory with messages that no receive wants yet.
 *
 * The receiver never stops reading, which could deadlock. Each time a peer's backlog has grown by a
 * step, it tells that peer to quarter its eager limit, so that the data waits at the sender. */
#ifndef PSM_BACKLOG_H
#define PSM_BACKLOG_H

#include "psm/endpoint.h"

enum { BACKLOG_STEP = 32 * MIB };

/* The payload of an unexpected message has been stored, or freed. */
void backlog_grow(skua_epaddr *peer, size_t size);
void backlog_shrink(skua_epaddr *peer, size_t size);

/* Sets our limits for sending to the peer. 0 restores those of the link. */
void backlog_on_restraint(skua_epaddr *peer, uint32_t steps);

/* Whether this send should wait in the outbox, so that a caller who has long not polled does. */
bool backlog_forces_poll(skua_epaddr *peer);

#endif
