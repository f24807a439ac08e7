/* What the libFuzzer targets share. An input is a script, which reads as zeros past its end. */
#ifndef TEST_FUZZ_FUZZ_H
#define TEST_FUZZ_FUZZ_H

#include "base/clock.h"
#include "base/compiler.h"
#include <skua.h>

/* Each target has these two. */
void fuzz_prepare(void);
void fuzz_run(void);

size_t script_left(void);
void take_bytes(void *into, size_t size);
unsigned take_byte(void);
/* One of count choices, up to 256. */
unsigned take_below(size_t count);
/* Below 512 KiB, with every order of magnitude as likely as the others. */
size_t take_size(void);
/* Up to the next zero byte, in memory of just that size, which the caller frees. */
char *take_text(void);

#define require(condition) ((condition) ? (void)0 : broken(#condition, __FILE__, __LINE__))
[[noreturn]] void broken(const char *condition, const char *file, int line);

/* Never nullptr, and not zeroed. */
void *allocate(size_t size);
/* Stops the run unless the sanitizer lets us use all of these bytes. */
void touch(const void *bytes, size_t size);

/* The product's clock moves only here, and by a microsecond at each reading. */
void let_time_pass(nsec_t time);

/* An endpoint that has no helper thread, so that an input always does the same. */
skua_ep *open_endpoint(const char *devices, const char *setting);
/* A poll that looks at everything. */
int poll_thoroughly(skua_ep *ep);

#endif
