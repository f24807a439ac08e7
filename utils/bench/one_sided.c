/* Puts, gets and atomics. The target only waits for the end of the run. */
#include "utils/bench/native.h"

#include <stdatomic.h>

enum { PAGE = 4 * KIB };

bool use_registered_memory;

/* A page that starts with a signal word, and then the buffer. */
static struct exposed {
    skua_ep *ep;
    skua_mem *mem;
    skua_remote theirs;
    uint64_t signals; /* Sent so far. */
} exposed;

static void *expose(size_t size)
{
    exposed = (struct exposed){ skua_epaddr_ep(native_peer()), .theirs.peer = native_peer() };
    size += PAGE;
    if (use_registered_memory) {
        uint64_t *base = aligned_alloc(PAGE, size);
        if (!base)
            return nullptr;
        *base = 0;
        must(skua_mem_register(exposed.ep, base, size, nullptr, &exposed.mem));
    } else {
        must(skua_mem_alloc(exposed.ep, size, nullptr, &exposed.mem));
    }
    exposed.theirs.key = native_swap(skua_mem_key(exposed.mem));
    return (char *)skua_mem_base(exposed.mem) + PAGE;
}

static void conceal(void)
{
    void *base = skua_mem_base(exposed.mem);
    skua_mem_free(exposed.mem);
    if (use_registered_memory)
        free(base);
}

static const struct exposure exposure = { expose, conceal };

/* The other rank's counterpart of our buffer. */
static skua_remote across(const unsigned char *buffer)
{
    skua_remote at = exposed.theirs;
    at.offset = (uint64_t)(buffer - (unsigned char *)skua_mem_base(exposed.mem));
    return at;
}

static void flush(void)
{
    must(skua_rma_flush(exposed.ep, exposed.theirs.peer, SKUA_FOREVER));
}

static void finish(void)
{
    flush();
    native_swap(0);
}

static void await_signal(const _Atomic uint64_t *word, uint64_t value)
{
    while (atomic_load_explicit(word, memory_order_acquire) < value)
        native_progress();
}

static void run_put_ping_pong(const struct load *load, uint64_t count)
{
    const _Atomic uint64_t *word = skua_mem_base(exposed.mem);
    skua_signal signal = { .key = exposed.theirs.key, .op = SKUA_OP_SWAP };
    const skua_rma put = { across(load->in), load->out, load->size, .signal = &signal };
    for (; count; count--) {
        signal.value = ++exposed.signals;
        if (load->rank == 1)
            await_signal(word, signal.value);
        must(skua_put(&put));
        await_signal(word, signal.value);
    }
    finish();
}

static void run_put_stream(const struct load *load, uint64_t count)
{
    skua_rma put = { across(load->in), load->out, .length = load->size };
    const size_t stride = load->stride;
    for (count *= load->window; count && load->rank == 0; count--) {
        must(skua_put(&put));
        put.local = (char *)put.local + stride;
        put.at.offset += stride;
    }
    finish();
}

static void run_get_one(const struct load *load, uint64_t count)
{
    const skua_rma get = { across(load->out), load->in, .length = load->size };
    for (; count && load->rank == 1; count--)
        must(skua_get(&get));
    finish();
}

static void run_get_stream(const struct load *load, uint64_t count)
{
    skua_rma get = { across(load->out), load->in, .length = load->size };
    const size_t window = load->window, stride = load->stride;
    for (; count && load->rank == 1; count--) {
        for (size_t i = 0; i < window; i++) {
            must(skua_iget(&get, nullptr));
            get.local = (char *)get.local + stride;
            get.at.offset += stride;
        }
        flush();
    }
    finish();
}

/* Adds 1 many times over, and then what is missing from the message. */
static void add_up(const struct load *load, uint64_t count, uint64_t *fetched)
{
    uint64_t operand = 0;
    skua_atomic_op atomic = { across(load->in), SKUA_UINT64, SKUA_OP_SWAP, 1, .operand = &operand };
    if (load->rank == 0) {
        must(skua_atomic(&atomic));
        atomic.op = SKUA_OP_ADD;
        atomic.fetched = fetched;
        for (uint64_t i = 0; i < count; i++) {
            operand = i + 1 < count ? 1 : *(uint64_t *)load->out - i;
            must(skua_atomic(&atomic));
            if (fetched && *fetched != i)
                errx(EXIT_FAILURE, "an atomic fetched wrong data");
        }
    }
    finish();
}

static void run_atomic_one(const struct load *load, uint64_t count)
{
    add_up(load, count, &(uint64_t){});
}

static void run_atomic_stream(const struct load *load, uint64_t count)
{
    add_up(load, count, nullptr);
}

const struct test put_ping_pong = { "put ping-pong",     run_put_ping_pong, FLOW_BOTH_WAYS, 1,
                                    .floor = FLOOR_LINE, .in = &exposure };
const struct test put_stream = { "put stream", run_put_stream,      FLOW_ONE_WAY,
                                 WINDOW,       .floor = FLOOR_COPY, .in = &exposure };
const struct test get_one = { "get", run_get_one,         FLOW_ONE_WAY,
                              1,     .floor = FLOOR_COPY, .out = &exposure };
const struct test get_stream = { "get stream", run_get_stream,      FLOW_ONE_WAY,
                                 WINDOW,       .floor = FLOOR_COPY, .out = &exposure };
const struct test atomic_one = { "fetch-add",           run_atomic_one,  FLOW_ONE_WAY,    1,
                                 .floor = FLOOR_ATOMIC, .in = &exposure, .one_word = true };
const struct test atomic_stream = { "add stream",          run_atomic_stream, FLOW_ONE_WAY,    1,
                                    .floor = FLOOR_ATOMIC, .in = &exposure,   .one_word = true };
