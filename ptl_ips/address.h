/* How links share the room in an address and in an epid. docs/wire.md has the layouts. */
#ifndef PTL_IPS_ADDRESS_H
#define PTL_IPS_ADDRESS_H

#include "psm/ptl.h"
#include "ptl_ips/settings.h"

enum epid_kind { EPID_UDP = 1, EPID_INFINIBAND, EPID_ROCE };

/* Makes the epid lead to a host and to 24 bits of place there, unless an earlier link has. The
 * bits that place_mask leaves out stay random, and tell successive users of one place apart. */
void epid_claim(struct ptl_addr *addr, enum epid_kind kind, uint32_t host, uint32_t place,
                uint32_t place_mask);
/* False if the epid is of another kind. */
bool epid_read(const struct ptl_addr *addr, enum epid_kind kind, uint32_t *host, uint32_t *place);

/* A RoCE epid has no room for a UDP port, so it implies one. Its random bits choose among so many.
 */
enum { EPID_CHOICES = 16 };
uint16_t epid_implied_port(const struct ptl_addr *addr, struct port_range range);
void epid_next_choice(struct ptl_addr *addr);

enum locator_kind {
    LOCATOR_UDP4 = 1,
    LOCATOR_UDP6,
    LOCATOR_INFINIBAND,
    LOCATOR_ROCE4,
    LOCATOR_ROCE6
};

/* The most bytes that one more locator may have. */
size_t locator_room(const struct ptl_addr *addr);
void locator_add(struct ptl_addr *addr, enum locator_kind kind, const void *bytes, size_t size);
/* Returns the size of the locator of that kind, or 0 if there is none. */
size_t locator_find(const struct ptl_addr *addr, enum locator_kind kind, const uint8_t **bytes);

#endif
