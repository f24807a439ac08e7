/* A test, and the buffers it runs on: how they are laid out, filled and checked. */
#ifndef UTILS_BENCH_LOAD_H
#define UTILS_BENCH_LOAD_H

#include <stddef.h>
#include <stdint.h>

enum { WINDOW = 64, EACH_RANK = 0, MAX_MESSAGE = 1 << 30, CHECKED_WINDOW_BYTES = 4 << 20 };

enum flow {
    FLOW_ONE_WAY,     /* Rank 0 sends a window to rank 1. */
    FLOW_BOTH_WAYS,   /* And rank 1 one to rank 0. */
    FLOW_ALL_XOR,     /* Every rank gets the exclusive or of all ranks' messages. */
    FLOW_ALL_TO_ALL,  /* Every rank has a message for each. */
    FLOW_ALL_GATHER,  /* Every rank gets the first message of each, in one call. */
    FLOW_EACH_TO_ALL, /* The same, in a call for each. */
    FLOW_ALL_TO_ONE,  /* Rank 0 gets the first message of each other rank. */
};

enum floor_kind { FLOOR_NONE, FLOOR_LINE, FLOOR_RING, FLOOR_COPY, FLOOR_ATOMIC };

/* Memory that the other rank reaches with one-sided operations. Both ranks make each call, and
 * have one piece at a time. */
struct exposure {
    void *(*open)(size_t size);
    void (*close)(void);
};

struct load {
    const struct test *test;
    int rank, ranks;
    size_t size;
    size_t window; /* Message i of a window is at out + i * stride, and goes to in + i * stride. */
    size_t stride;
    unsigned char *out, *in;
    uint64_t serial; /* Makes each filling differ from all before it. */
};

struct test {
    const char *name;
    /* Moves count windows. On rank 0 it returns only when all have arrived. */
    void (*run)(const struct load *load, uint64_t count);
    enum flow flow;
    size_t window; /* So many messages, or one for EACH_RANK. */
    bool apart;    /* Each message has its own buffer, also while timing. */
    bool one_word; /* It runs at the size of a uint64_t only. */
    enum floor_kind floor;
    const struct exposure *in, *out; /* Optional: where those buffers are to come from. */
    double (*time)(void); /* Optional: what to report of the last run, in place of the mean. */
};

/* Allocates for the test, rank, ranks and size that load names. With apart, each message has its
 * own buffer whatever the test says, and the window may be shorter. Buffers are page-aligned if
 * the size is a power of two, and otherwise at odd addresses. */
void load_open(struct load *load, bool apart);
void load_close(struct load *load);

/* Writes the outgoing messages that go with load->serial. */
void load_fill(const struct load *load);

/* Forgets what has arrived. */
void load_clear(const struct load *load);

/* Whether exactly what the peers filled in has arrived, and no more. Clears it. */
bool load_check(const struct load *load);

/* The messages, or collective calls, in one window. */
size_t load_operations(const struct load *load);

#endif
