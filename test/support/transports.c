/* Stands in for psm/transports.c: the transports of this build, and then the rough one. */
#define ptl_transports product_transports
#include "psm/transports.c" /* NOLINT(bugprone-suspicious-include) */
#undef ptl_transports

#include "test/support/rough.h"

const struct ptl_ops *ptl_transports[COUNT_OF(product_transports) + 1];

[[gnu::constructor]] static void list_transports(void)
{
    size_t count = 0;
    for (; product_transports[count]; count++)
        ptl_transports[count] = product_transports[count];
    ptl_transports[count] = &rough_ops;
}
