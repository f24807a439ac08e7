/* A stand-in for librdmacm, and for a umad device that is root's alone. What it answers depends on
 * the GUID asked for. */
#ifndef TEST_SUBNET_UNPRIVILEGED_H
#define TEST_SUBNET_UNPRIVILEGED_H

enum {
    GUID_SILENT = 0xdead, /* Never answered. */
    GUID_SLOW = 0x510,    /* Times out once. */
    GUID_IN_JOB = 0x10b,  /* Only in partition 0x10. */
    GUID_UNKNOWN = 0xbad, /* In no partition. */
    GUID_IN_ACM = 0xac3,  /* In the default partition, whichever is asked for, as from ibacm. */
    /* Any other has the LID of its low byte, SL 3, MTU code 4, rate code 16 and lifetime 18. */
};

extern unsigned stand_in_ids, stand_in_routes;

/* So many calls of rdma_resolve_route find the kernel without an SM's address, and then so many get
 * an error status, whatever they ask. */
extern unsigned stand_in_unready, stand_in_refusals;

#endif
