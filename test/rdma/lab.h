/* Tests of RDMA on the Soft-RoCE guest's two pairs of devices, in the messaging suite's harness. */
#ifndef TEST_RDMA_LAB_H
#define TEST_RDMA_LAB_H

#include "test/messaging/letter.h"

/* Several pieces, and no whole number of them. */
enum { HUGE = 6 * MIB + 3 };

/* SKUA_NET is set to ports. */
struct node *node_open_on(const char *ports);
/* Connects a to b. */
struct pair pair_of(struct node *a, struct node *b);
/* With one rail or two. */
struct pair pair_on_rails(unsigned rails);

/* Runs a shell command, which must succeed. */
void shell(const char *command);
/* Takes the netem discipline off each link, and brings it up. */
void mend_links(void);

size_t pinned_bytes(void);
void *map_at(void *address, size_t size);
skua_mem *register_memory(struct node *node, void *base, size_t size);

/* Sends the caller's bytes from a into the caller's buffer at b. */
struct shipment {
    skua_req send, recv;
    const void *into;
    size_t size;
    uint64_t stamp;
};

void shipment_start(struct shipment *shipment, const struct pair *pair, void *from, void *into,
                    size_t size);
/* Polls every node until it is over, and checks the bytes. */
void shipment_finish(struct shipment *shipment);
void ship(const struct pair *pair, void *from, void *into, size_t size);

#define assert_counter(node, name, value) assert_int_equal(counter_sum(node, name), value)

#endif
