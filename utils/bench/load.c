#include "utils/bench/load.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

#include "base/compiler.h"

enum {
    PAGE = 4 * KIB,
    GUARD = CACHE_LINE,
    WINDOW_BYTES = 64 * MIB, /* Large messages get a shorter window, to bound the time. */
};

/* A one-way test leaves out the buffers that a rank has no use for, as they may be huge. */
static size_t buffers(const struct load *load, int user)
{
    const struct test *test = load->test;
    if (test->flow == FLOW_ONE_WAY && !test->in && !test->out && load->rank != user)
        return 0;
    return load->stride ? load->window : 1;
}

static size_t buffers_out(const struct load *load)
{
    return buffers(load, 0);
}

static size_t buffers_in(const struct load *load)
{
    return buffers(load, 1);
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
    load->window = test->window == EACH_RANK ? (size_t)load->ranks
                                             : min_size(test->window, max_size(fitting, 1));
    load->stride = apart || test->apart ? load->size : 0;

    /* Far apart within a page: some processors copy very slowly to just past the source's offset.
     */
    enum { ODD_OUT = 1, ODD_IN = 323 };
    bool aligned = (load->size & (load->size - 1)) == 0;
    load->out = allocate(test->out, buffers_out(load) * load->size, aligned ? 0 : ODD_OUT);
    load->in = allocate(test->in, buffers_in(load) * load->size, aligned ? 0 : ODD_IN);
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
    memset(load->out, 0, buffers_out(load) * load->size);
    for (size_t i = 0; i < buffers_out(load); i++)
        flip(load, load->out + i * load->stride, load->rank, i);
}

void load_clear(const struct load *load)
{
    memset(load->in, 0, buffers_in(load) * load->size);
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
        if (load->rank < 2)
            flip(load, message, !load->rank, index);
        break;
    case FLOW_ALL_XOR:
        for (int sender = 0; sender < load->ranks; sender++)
            flip(load, message, sender, index);
        break;
    case FLOW_ALL_TO_ALL:
        flip(load, message, (int)index, (size_t)load->rank);
        break;
    case FLOW_ALL_GATHER:
    case FLOW_EACH_TO_ALL:
        flip(load, message, (int)index, 0);
        break;
    case FLOW_ALL_TO_ONE:
        if (load->rank == 0 && index > 0)
            flip(load, message, (int)index, 0);
        break;
    }
}

bool load_check(const struct load *load)
{
    for (size_t i = 0; i < buffers_in(load); i++)
        cancel_expected(load, i);
    size_t extent = buffers_in(load) * load->size + GUARD;
    return load->in[0] == 0 && memcmp(load->in, load->in + 1, extent - 1) == 0;
}

size_t load_operations(const struct load *load)
{
    switch (load->test->flow) {
    case FLOW_ONE_WAY:
    case FLOW_EACH_TO_ALL:
        return load->window;
    case FLOW_BOTH_WAYS:
        return 2 * load->window;
    case FLOW_ALL_TO_ONE:
        return load->window - 1;
    case FLOW_ALL_XOR:
    case FLOW_ALL_TO_ALL:
    case FLOW_ALL_GATHER:
        break;
    }
    return 1;
}
