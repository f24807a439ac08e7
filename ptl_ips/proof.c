#include "ptl_ips/proof.h"

#include "base/cancel.h"
#include "base/error.h"
#include <dlfcn.h>
#include <stdatomic.h>
#include <string.h>

static struct {
    int (*init)(void);
    int (*hash)(unsigned char *out, size_t out_size, const unsigned char *in,
                unsigned long long in_size, const unsigned char *key, size_t key_size);
    int (*differ)(const unsigned char *a, const unsigned char *b);
    atomic_bool ready;
} sodium;

static bool load(void)
{
    void *library = dlopen("libsodium.so.26", RTLD_NOW);
    if (!library)
        library = dlopen("libsodium.so.23", RTLD_NOW);
    if (!library)
        return fail(false, "the network needs libsodium: %s", dlerror());
    *(void **)&sodium.init = dlsym(library, "sodium_init");
    *(void **)&sodium.hash = dlsym(library, "crypto_generichash_blake2b");
    *(void **)&sodium.differ = dlsym(library, "crypto_verify_16");
    return (sodium.init && sodium.hash && sodium.differ && sodium.init() >= 0) ||
           fail(false, "the network needs libsodium, which cannot be started");
}

/* A failure may pass, as a lack of descriptors does, so the next call tries again. */
bool proof_load(void)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    if (sodium.ready)
        return true;
    int cancel = cancel_off();
    pthread_mutex_lock(&mutex);
    sodium.ready = sodium.ready || load();
    pthread_mutex_unlock(&mutex);
    cancel_restore(cancel);
    return sodium.ready;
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
