/* Active messages, as the rest of the engine sees them. */
#ifndef PSM_AM_H
#define PSM_AM_H

#include "psm/frame.h"

/* Replies never wait, so they queue up behind a requester that does not poll. This many requests
 * may be unanswered, which bounds that queue. Credit travels behind the replies that it is for. */
enum { AM_WINDOW = 1024, AM_CREDIT_BATCH = AM_WINDOW / 4 };

/* Runs the handler and returns true if the frame is a whole message. If not, am_on_first takes it.
 */
bool am_on_whole(skua_epaddr *peer, const struct frame_am *frame, size_t size);
void am_on_first(skua_epaddr *peer, const struct frame_am *frame, size_t size);
void am_on_credit(skua_epaddr *peer, uint32_t credit);
void am_on_rejected(skua_epaddr *peer, uint32_t handler);

#endif
