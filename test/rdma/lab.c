#include "test/rdma/lab.h"

#include <stdio.h>
#include <sys/mman.h>

struct node *node_open_on(const char *ports)
{
    setenv("SKUA_NET", ports, true);
    return node_open();
}

struct pair pair_of(struct node *a, struct node *b)
{
    struct pair pair = { a, b, dial(a, b), nullptr };
    settle(a, pair.to_b);
    pair.to_a = skua_epaddr_find(b->ep, a->epid);
    return pair;
}

struct pair pair_on_rails(unsigned rails)
{
    struct node *a = node_open_on(rails == 1 ? "rxea1" : "rxea1,rxea2");
    return pair_of(a, node_open_on(rails == 1 ? "rxeb1" : "rxeb1,rxeb2"));
}

void shell(const char *command)
{
    assert_int_equal(system(command), 0);
}

void mend_links(void)
{
    shell("for link in a1 b1 a2 b2; do echo qdisc replace dev $link root noqueue; done | tc -b - &&"
          "ip link set a1 up && ip link set a2 up");
}

size_t pinned_bytes(void)
{
    FILE *status = fopen("/proc/self/status", "re");
    assert_non_null(status);
    char line[256];
    do
        assert_non_null(fgets(line, sizeof line, status));
    while (strncmp(line, "VmPin:", strlen("VmPin:")) != 0);
    fclose(status);
    return strtoul(line + strlen("VmPin:"), nullptr, 10) * KIB;
}

void *map_at(void *address, size_t size)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED : 0);
    void *memory = mmap(address, size, PROT_READ | PROT_WRITE, flags, -1, 0);
    assert_ptr_not_equal(memory, MAP_FAILED);
    return memory;
}

skua_mem *register_memory(struct node *node, void *base, size_t size)
{
    skua_mem *mem;
    assert_ok(skua_mem_register(node->ep, base, size, nullptr, &mem));
    return mem;
}

void shipment_start(struct shipment *shipment, const struct pair *pair, void *from, void *into,
                    size_t size)
{
    static uint64_t stamps;
    *shipment = (struct shipment){ .into = into, .size = size, .stamp = ++stamps };
    skua_tag tag = tag_of(shipment->stamp);
    pattern_fill(from, size, shipment->stamp);
    assert_ok(skua_mq_irecv(pair->b->ep,
                            &(skua_recv){ exactly(pair->to_a, tag), into, .capacity = size },
                            &shipment->recv));
    assert_ok(
        skua_mq_isend(&(skua_send){ pair->to_b, tag, from, .length = size }, &shipment->send));
}

void shipment_finish(struct shipment *shipment)
{
    POLL_UNTIL(skua_mq_test(&shipment->send) && skua_mq_test(&shipment->recv));
    assert_ok(shipment->send.status.error);
    assert_ok(shipment->recv.status.error);
    assert_int_equal(pattern_span(shipment->into, shipment->size, shipment->stamp), shipment->size);
}

void ship(const struct pair *pair, void *from, void *into, size_t size)
{
    struct shipment shipment;
    shipment_start(&shipment, pair, from, into, size);
    shipment_finish(&shipment);
}
