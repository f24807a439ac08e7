#include "ptl_am/placement.h"

#include "base/symbols.h"
#include <limits.h>
#include <numaif.h>
#include <pthread.h>
#include <sched.h>

static typeof(mbind) *libnuma_mbind;

/* Not linked, because it reads /proc and /sys as it loads, and a host with one node never needs it.
 */
static void load_libnuma(void)
{
    static const struct symbol symbols[] = { { "mbind", &libnuma_mbind }, {} };
    library_load(&(struct library){ .file = "libnuma.so.1", .symbols = symbols });
}

uint8_t placement_here(void)
{
    unsigned node;
    return getcpu(nullptr, &node) == 0 && node < UINT8_MAX ? (uint8_t)(node + 1) : 0;
}

bool placement_prefer(void *memory, size_t size, uint8_t node)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_libnuma);
    if (!libnuma_mbind || !node)
        return false;

    enum { WORD_BITS = sizeof(unsigned long) * CHAR_BIT, NODES = UINT8_MAX + 1 };
    unsigned long nodes[NODES / WORD_BITS] = {};
    nodes[(node - 1) / WORD_BITS] = 1UL << ((node - 1) % WORD_BITS);
    return libnuma_mbind(memory, size, MPOL_PREFERRED, nodes, NODES, 0) == 0;
}
