/* Bytes that a stamp determines, and that differ if shifted, mixed up or stale. */
#ifndef TEST_SUPPORT_PATTERN_H
#define TEST_SUPPORT_PATTERN_H

#include <stdint.h>
#include <string.h>

static inline uint64_t pattern_word(uint64_t stamp, size_t offset)
{
    return ((stamp << 36) + stamp + offset + 1) * UINT64_C(0x9e3779b97f4a7c15);
}

static inline void pattern_fill(void *bytes, size_t size, uint64_t stamp)
{
    size_t at = 0;
    uint64_t word = pattern_word(stamp, at);
    for (; size - at >= sizeof word; word = pattern_word(stamp, at += sizeof word))
        memcpy((char *)bytes + at, &word, sizeof word);
    memcpy((char *)bytes + at, &word, size - at);
}

/* How many bytes are right before the first wrong word: size, if all is well. */
static inline size_t pattern_span(const void *bytes, size_t size, uint64_t stamp)
{
    size_t at = 0;
    uint64_t word = pattern_word(stamp, at);
    for (; size - at >= sizeof word; word = pattern_word(stamp, at += sizeof word))
        if (memcmp((const char *)bytes + at, &word, sizeof word) != 0)
            return at;
    return at < size && memcmp((const char *)bytes + at, &word, size - at) != 0 ? at : size;
}

#endif
