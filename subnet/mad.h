/* What all management datagrams have in common, and the layouts that rdma-core leaves out. */
#ifndef SUBNET_MAD_H
#define SUBNET_MAD_H

#include "base/clock.h"
#include "base/error.h"
#include <assert.h>
#include <infiniband/mad.h>
#include <infiniband/umad_sa.h>
#include <infiniband/umad_sm.h>
#include <skua_subnet.h>

enum {
    MAD_SIZE = 256,
    SMP_CLASS_VERSION = 1,
    SA_HEADER_SIZE = offsetof(struct umad_sa_packet, data),
    LAST_UNICAST_LID = 0xbfff,
    PERMISSIVE_LID = 0xffff,
    LAST_PORT = 254,
    GUIDS_PER_BLOCK = 8,
    PKEY_FULL_MEMBER = 0x8000,
    PKEY_PARTITION = 0x7fff, /* As a value, the default partition. */
    PORT_IS_SM = 1 << 1,     /* In PortInfo's CapabilityMask. */
    PORT_HAS_EXTENDED_SPEEDS = 1 << 14,
};

enum port_state { PORT_DOWN = 1, PORT_INITIALIZING, PORT_ARMED, PORT_ACTIVE };

union mad {
    struct umad_hdr header;
    struct umad_sa_packet sa;
    struct umad_smp smp;
};
static_assert(sizeof(union mad) == MAD_SIZE, "every view is of one datagram");

struct node_record {
    __be16 lid, reserved;
    uint8_t info[40];
    char description[SKUA_SUBNET_SMP_SIZE];
};

struct port_record {
    __be16 lid;
    uint8_t number, options;
    uint8_t info[SKUA_SUBNET_SMP_SIZE];
};

struct guid_record {
    __be16 lid;
    uint8_t block, reserved[5];
    __be64 guids[GUIDS_PER_BLOCK];
};

struct sm_record {
    __be16 lid, reserved;
    uint8_t info[24];
};

/* A MAD, or a whole RMPP message, and the address at its far end. */
struct packet {
    const void *bytes;
    size_t size;
    ib_mad_addr_t peer;
    nsec_t await; /* On sending: how long the kernel should admit a response. */
};

/* Where the protocols put packets. send returns 0 or an errno value. */
struct wire {
    int (*send)(struct wire *wire, const struct packet *packet);
    const uint16_t *pkeys; /* The port's table, which addresses index. */
    size_t pkey_count;
};

/* The index of the port's best P_Key for a partition, or -1. */
int wire_pkey_index(const struct wire *wire, uint16_t pkey);

/* The address for answering a packet that came to a general services class. */
ib_mad_addr_t packet_return_address(const struct packet *packet);

/* The packet's first MAD, padded with zeros. False if it has no header that we can read. */
bool packet_head(const struct packet *packet, union mad *head);

bool method_is_response(uint8_t method);

/* The method that answers this one, or 0 if none does. */
uint8_t method_response(uint8_t method);

/* Without a directed route's direction bit. */
uint16_t status_of(const struct umad_hdr *header);

/* Explains a status other than success. */
skua_subnet_err status_error(const struct umad_hdr *response);

/* A record's size without padding, or 0 for one that we do not know. */
size_t record_size(uint16_t attribute);

/* libibmad's readers, for bytes that are const. */
static inline uint32_t field32(const void *attribute, enum MAD_FIELDS field)
{
    return mad_get_field((void *)attribute, 0, field);
}

static inline uint64_t field64(const void *attribute, enum MAD_FIELDS field)
{
    return mad_get_field64((void *)attribute, 0, field);
}

#define out_of_memory() fail(SKUA_SUBNET_ERR_SYSTEM, "out of memory")
#define not_unicast(lid) fail(SKUA_SUBNET_ERR_ARGUMENT, "%u is not a unicast LID", lid)
#define handle_closed() fail(SKUA_SUBNET_ERR_CLOSED, "the subnet handle was closed")

#endif
