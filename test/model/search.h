/* What search.pml sees of a scenario. */
#ifndef TEST_MODEL_SEARCH_H
#define TEST_MODEL_SEARCH_H

#include <stdint.h>

extern struct search {
    uint64_t fingerprint[2];
    unsigned level; /* The number of steps taken. */
    unsigned broken;
} search;

/* Both return how many steps could come next. */
unsigned char search_start(void);
unsigned char search_step(unsigned choice);

#endif
