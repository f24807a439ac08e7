#include "ptl_ips/proof.h"

#include "base/cancel.h"
#include "base/error.h"
#include "base/symbols.h"
#include <string.h>

static struct {
    int (*init)(void);
    int (*hash)(unsigned char *out, size_t out_size, const unsigned char *in,
                unsigned long long in_size, const unsigned char *key, size_t key_size);
    int (*differ)(const unsigned char *a, const unsigned char *b);
} sodium;

bool proof_load(void)
{
    static const struct symbol symbols[] = { { "sodium_init", &sodium.init },
                                             { "crypto_generichash_blake2b", &sodium.hash },
                                             { "crypto_verify_16", &sodium.differ },
                                             {} };
    static struct library library = { "libsodium.so.26", "libsodium.so.23", .symbols = symbols };
    if (!library_load(&library))
        return fail(false, "the network needs libsodium: %s", explanation());
    int cancel = cancel_off();
    bool started = sodium.init() >= 0;
    cancel_restore(cancel);
    return started || fail(false, "the network needs libsodium, which cannot be started");
}

void proof_make(const uint8_t key[SKUA_KEY_SIZE], const void *bytes, size_t size,
                uint8_t proof[WIRE_PROOF_SIZE])
{
    sodium.hash(proof, WIRE_PROOF_SIZE, bytes, size, key, SKUA_KEY_SIZE);
}

bool proof_equal(const uint8_t a[WIRE_PROOF_SIZE], const uint8_t b[WIRE_PROOF_SIZE])
{
    return sodium.differ(a, b) == 0;
}

uint64_t proof_derive(const uint8_t key[SKUA_KEY_SIZE], uint64_t a, uint64_t b, uint64_t c,
                      uint64_t d)
{
    uint64_t words[] = { htole64(a), htole64(b), htole64(c), htole64(d) };
    uint8_t proof[WIRE_PROOF_SIZE];
    proof_make(key, words, sizeof words, proof);
    memcpy(words, proof, sizeof *words);
    return le64toh(words[0]);
}
