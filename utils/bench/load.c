#include "utils/bench/load.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

#include "base/compiler.h"

enum {
    PAGE = 4 * KIB,
    GUARD = CACHE_LINE,
    WINDOW_BYTES = 64 * MIB, /* Large messages get a shorter window, to bound the time. */
    CHECKED_WINDOW_BYTES = 4 * MIB,
};

static size_t buffers(const struct load *load)
{
    return load->stride ? load->window : 1;
}

static size_t extent(const struct load *load)
{
    return buffers(load) * load->size;
}

static unsigned char *allocate(const struct exposure *exposure, size_t size, size_t offset)
{
    size_t whole = round_up(offset + size + GUARD, PAGE);
    unsigned char *memory = exposure ? exposure->open(whole) : aligned_alloc(PAGE, whole);
    if (!memory)
        err(EXIT_FAILURE, "cannot allocate %zu bytes", whole);
    explicit_bzero(memory, whole);
    return memory + offset;
}

void load_open(struct load *load, bool apart)
{
    const struct test *test = load->test;
    size_t fitting = (apart ? CHECKED_WINDOW_BYTES : WINDOW_BYTES) / max_size(load->size, 1);
    load->window = test->flow == FLOW_ALL_TO_ALL ? (size_t)load->ranks
                                                 : min_size(test->window, max_size(fitting, 1));
    load->stride = apart || test->apart ? load->size : 0;

    bool aligned = (load->size & (load->size - 1)) == 0;
    load->out = allocate(test->out, extent(load), aligned ? 0 : 1);
    load->in = allocate(test->in, extent(load), aligned ? 0 : 3);
}

static void release(const struct exposure *exposure, unsigned char *buffer)
{
    if (exposure)
        exposure->close();
    else
        free(buffer - (uintptr_t)buffer % PAGE);
}

void load_close(struct load *load)
{
    release(load->test->out, load->out);
    release(load->test->in, load->in);
}

/* Flips the bits of one sender's message number index. A second flip undoes the first. */
static void flip(const struct load *load, unsigned char *bytes, int sender, size_t index)
{
    unsigned short seed[3] = { (unsigned short)index, (unsigned short)sender,
                               (unsigned short)load->serial };
    uint64_t step = (uint64_t)jrand48(seed) << 32 | (uint32_t)jrand48(seed) | 1, pattern = step;
    size_t at = 0, size = load->size;
    for (uint64_t word; at + sizeof word <= size; at += sizeof word, pattern += step) {
        memcpy(&word, bytes + at, sizeof word);
        word ^= pattern;
        memcpy(bytes + at, &word, sizeof word);
    }
    for (; at < size; at++, pattern >>= 8)
        bytes[at] ^= (unsigned char)pattern;
}

void load_fill(const struct load *load)
{
    memset(load->out, 0, extent(load));
    for (size_t i = 0; i < buffers(load); i++)
        flip(load, load->out + i * load->stride, load->rank, i);
}

static void cancel_expected(const struct load *load, size_t index)
{
    unsigned char *message = load->in + index * load->stride;
    switch (load->test->flow) {
    case FLOW_ONE_WAY:
        if (load->rank == 1)
            flip(load, message, 0, index);
        break;
    case FLOW_BOTH_WAYS:
        flip(load, message, !load->rank, index);
        break;
    case FLOW_ALL_XOR:
        for (int sender = 0; sender < load->ranks; sender++)
            flip(load, message, sender, index);
        break;
    case FLOW_ALL_TO_ALL:
        flip(load, message, (int)index, (size_t)load->rank);
        break;
    }
}

bool load_check(const struct load *load)
{
    for (size_t i = 0; i < buffers(load); i++)
        cancel_expected(load, i);
    return load->in[0] == 0 && memcmp(load->in, load->in + 1, extent(load) + GUARD - 1) == 0;
}

size_t load_operations(const struct load *load)
{
    enum flow flow = load->test->flow;
    return flow == FLOW_ONE_WAY ? load->window : flow == FLOW_BOTH_WAYS ? 2 * load->window : 1;
}
