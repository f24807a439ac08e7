/* A stand-in for librdmacm, and for a umad device that is root's alone. What it answers depends on
 * the GUID asked for. */
#ifndef TEST_SUBNET_UNPRIVILEGED_H
#define TEST_SUBNET_UNPRIVILEGED_H

enum {
    GUID_SILENT = 0xdead, /* Never answered. */
    GUID_SLOW = 0x510,    /* Times out once. */
    GUID_IN_JOB = 0x10b,  /* Only in partition 0x10. */
    GUID_UNKNOWN = 0xbad, /* In no partition. */
    /* Any other has the LID of its low byte, SL 3, MTU code 4, rate code 16 and lifetime 18. */
};

extern unsigned stand_in_ids, stand_in_routes;

#endif
