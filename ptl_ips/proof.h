/* Keyed hashes, from libsodium. */
#ifndef PTL_IPS_PROOF_H
#define PTL_IPS_PROOF_H

#include "ptl_ips/wire.h"
#include <skua.h>

/* Loads the library. Explains why if it cannot; the others may be called only if it could. */
bool proof_load(void);

void proof_make(const uint8_t key[SKUA_KEY_SIZE], const void *bytes, size_t size,
                uint8_t proof[WIRE_PROOF_SIZE]);
/* Takes the same time wherever they differ. */
bool proof_equal(const uint8_t a[WIRE_PROOF_SIZE], const uint8_t b[WIRE_PROOF_SIZE]);

/* A number that only holders of the key can derive from these four. */
uint64_t proof_derive(const uint8_t key[SKUA_KEY_SIZE], uint64_t a, uint64_t b, uint64_t c,
                      uint64_t d);

#endif
