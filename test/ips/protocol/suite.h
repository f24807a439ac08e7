/* The network protocol, on a simulated link. */
#ifndef TEST_IPS_PROTOCOL_SUITE_H
#define TEST_IPS_PROTOCOL_SUITE_H

#include "psm/endpoint.h"
#include "ptl_ips/wire.h"
#include "test/ips/sim.h"
#include "test/support/cases.h"

/* The first two nodes. */
extern struct node *a, *b;

void begin(size_t nodes, unsigned seed);
/* Returns a's peer for b. */
struct peer *begin_connected(void);
void assert_all_arrives(const struct node *from, const struct node *to);
size_t bytes_allocated(void);

#endif
