/* Traffic that checks itself, and that both sides play at once: one calls, and the other joins in.
 * A duet may fail only if its peer is mortal, and then only by that peer's loss. */
#ifndef TEST_FAULTS_DUET_H
#define TEST_FAULTS_DUET_H

#include "test/messaging/ranks.h"

enum duet_kind { DUET_LETTERS, DUET_PUTS, DUET_GETS, DUET_ATOMICS, DUET_KINDS };

enum { DUET_MOST = 600 * KIB, MOST_VOICES = 16 };

/* Optional: does once, before forking, what each child would have to. */
void duets_compose(void);
/* Readies me. Voices below MOST_VOICES are immortal, and no two endpoints have the same one. */
void duets_begin(unsigned voice);
/* Checks our own memory. */
void duets_end(void);

void duet_start(skua_epaddr *peer, enum duet_kind kind, size_t length);
/* Peers that call with a high voice are marked by themselves. */
void mark_mortal(skua_epaddr *peer, unsigned voice);
/* The voice of a mortal peer, or 0. */
unsigned mortal_voice(const skua_epaddr *peer);

extern _Atomic size_t parts_pending, parts_played;
/* Waits until no more than this many of our parts are pending. */
void duets_wait(size_t most);

/* For both ranks of a job of two that have begun: every kind of duet, in typical sizes. */
void duets_play_all(void);

#endif
