#include "test/fuzz/fuzz.h"

#include "psm/endpoint.h"
#include <sanitizer/asan_interface.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The linker and libFuzzer call these. */
int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int __wrap_clock_gettime(clockid_t clock, struct timespec *time);
int __wrap_sched_yield(void);

static const uint8_t *script, *script_end;
static nsec_t now = SEC;

int LLVMFuzzerInitialize(UNUSED int *argc, UNUSED char ***argv)
{
    setenv("SKUA_NET", "lo", true);
    setenv("SKUA_CONFIG", "none", true);
    setenv("SKUA_INQUIRY", "0", true);
    unsetenv("SKUA_DEVICES");
    fuzz_prepare();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    script = data;
    script_end = data + size;
    fuzz_run();
    return 0;
}

/* A peer may announce gigabytes, and the engine must then cope without them. */
const char *__asan_default_options(void)
{
    return "allocator_may_return_null=1:max_allocation_size_mb=64:malloc_context_size=6:"
           "quarantine_size_mb=32";
}

size_t script_left(void)
{
    return (size_t)(script_end - script);
}

void take_bytes(void *into, size_t size)
{
    size_t present = min_size(size, script_left());
    memcpy(into, script, present);
    memset((char *)into + present, 0, size - present);
    script += present;
}

unsigned take_byte(void)
{
    return script < script_end ? *script++ : 0;
}

unsigned take_below(size_t count)
{
    return (unsigned)(take_byte() % count);
}

size_t take_size(void)
{
    unsigned bits = take_below(20);
    return ((size_t)take_byte() << bits) / 256;
}

char *take_text(void)
{
    size_t length = strnlen((const char *)script, script_left());
    char *text = allocate(length + 1);
    take_bytes(text, length + 1);
    return text;
}

void broken(const char *condition, const char *file, int line)
{
    char summary[1024];
    snprintf(summary, sizeof summary, "%s:%d: not true: %s (last error: %s)", file, line, condition,
             explanation());
    __sanitizer_report_error_summary(summary);
    abort();
}

void *allocate(size_t size)
{
    void *memory = malloc(size); /* NOLINT(clang-analyzer-optin.portability.UnixAPI) */
    require(memory);
    return memory;
}

void touch(const void *bytes, size_t size)
{
    const volatile char *bad = __asan_region_is_poisoned((void *)bytes, size);
    if (bad)
        (void)*bad; /* For the sanitizer's own report. */
    require(!bad);
}

void let_time_pass(nsec_t time)
{
    now += time;
}

int __wrap_clock_gettime(UNUSED clockid_t clock, struct timespec *time)
{
    *time = to_timespec(now += USEC);
    return 0;
}

int __wrap_sched_yield(void)
{
    return 0;
}

static void ignore(UNUSED void *context, UNUSED skua_epaddr *peer, UNUSED skua_err err)
{
}

skua_ep *open_endpoint(const char *devices, const char *setting)
{
    const skua_ep_opts opts = { .size = sizeof opts,
                                .devices = devices,
                                .settings = (const char *[]){ setting, nullptr },
                                .on_error = ignore };
    skua_ep *ep;
    require(skua_ep_open(&opts, &ep) == SKUA_OK);
    helper_stop(ep);
    return ep;
}

int poll_thoroughly(skua_ep *ep)
{
    ep->thorough = true;
    return skua_poll(ep);
}
