#include "ptl_ips/address.h"

#include <endian.h>
#include <string.h>

enum { KIND_SHIFT = 60, CHOICE_SHIFT = 56, HOST_SHIFT = 24, PLACE_MASK = (1 << HOST_SHIFT) - 1 };

/* A locator's first byte holds its kind above its size. */
enum { SIZE_BITS = 5, SIZE_MASK = (1 << SIZE_BITS) - 1 };

void epid_claim(struct ptl_addr *addr, enum epid_kind kind, uint32_t host, uint32_t place,
                uint32_t place_mask)
{
    uint64_t epid = le64toh(addr->epid);
    if ((epid & PTL_EPID_LOCAL) != PTL_EPID_LOCAL)
        return;
    epid &= ~(PTL_EPID_LOCAL | (uint64_t)UINT32_MAX << HOST_SHIFT | place_mask);
    addr->epid =
        htole64(epid | (uint64_t)kind << KIND_SHIFT | (uint64_t)host << HOST_SHIFT | place);
}

bool epid_read(const struct ptl_addr *addr, enum epid_kind kind, uint32_t *host, uint32_t *place)
{
    uint64_t epid = le64toh(addr->epid);
    *host = (uint32_t)(epid >> HOST_SHIFT);
    *place = epid & PLACE_MASK;
    return epid >> KIND_SHIFT == kind;
}

uint16_t epid_implied_port(const struct ptl_addr *addr, struct port_range range)
{
    /* Above those that Linux hands out. */
    if (!range.first)
        range = (struct port_range){ 61000, UINT16_MAX };
    uint64_t epid = le64toh(addr->epid);
    uint64_t number = (epid & PLACE_MASK) * EPID_CHOICES + (epid >> CHOICE_SHIFT) % EPID_CHOICES;
    return (uint16_t)(range.first + number % (range.last - range.first + 1U));
}

void epid_next_choice(struct ptl_addr *addr)
{
    uint64_t epid = le64toh(addr->epid), mask = (uint64_t)(EPID_CHOICES - 1) << CHOICE_SHIFT;
    addr->epid = htole64((epid & ~mask) | ((epid + (UINT64_C(1) << CHOICE_SHIFT)) & mask));
}

/* Where the first locator of a kind starts, or else where the locators end. */
static size_t seek(const struct ptl_addr *addr, unsigned kind)
{
    size_t at = 0;
    while (at < sizeof addr->network && addr->network[at] && addr->network[at] >> SIZE_BITS != kind)
        at += 1U + (addr->network[at] & SIZE_MASK);
    return min_size(at, sizeof addr->network);
}

size_t locator_room(const struct ptl_addr *addr)
{
    size_t left = sizeof addr->network - seek(addr, 0);
    return left ? min_size(left - 1, SIZE_MASK) : 0;
}

void locator_add(struct ptl_addr *addr, enum locator_kind kind, const void *bytes, size_t size)
{
    assert(size && size <= locator_room(addr));
    uint8_t *locator = addr->network + seek(addr, 0);
    locator[0] = (uint8_t)(kind << SIZE_BITS | size);
    memcpy(locator + 1, bytes, size);
}

size_t locator_find(const struct ptl_addr *addr, enum locator_kind kind, const uint8_t **bytes)
{
    size_t at = seek(addr, kind);
    if (at == sizeof addr->network)
        return 0;
    size_t size = addr->network[at] & SIZE_MASK;
    *bytes = addr->network + at + 1;
    return at + size < sizeof addr->network ? size : 0;
}
