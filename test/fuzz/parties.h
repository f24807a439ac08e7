/* Two endpoints that use the API on each other as the script says. Every buffer is freed the moment
 * that it is the caller's again, and every operation must end exactly once. */
#ifndef TEST_FUZZ_PARTIES_H
#define TEST_FUZZ_PARTIES_H

#include "base/list.h"
#include "test/fuzz/fuzz.h"

enum { KEYS = 3 };

struct party {
    skua_ep *ep;
    struct party *other;
    struct list receives;
    skua_message *claimed;
    skua_mem *regions[KEYS];
    void *registered[KEYS];
};

/* Until a target sets this, data must arrive intact and no peer may be taken for broken. */
extern bool tampered;

/* Runs the whole script. Some of its steps are left to tamper. */
void parties_play(const char *device, void (*tamper)(const struct party *party));
/* nullptr while the party has none. */
skua_epaddr *party_peer(const struct party *party);

#endif
