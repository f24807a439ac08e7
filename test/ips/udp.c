/* The UDP link against the kernel, on loopback. */
#include "ptl_ips/udp.h"

#include "test/support/unit.h"
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

/* A socket that is connected to itself holds its port, and bounces what anyone else sends. */
static int hold_dead_port(struct path *path)
{
    union udp_name name = { .v4 = { AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } } };
    socklen_t size = sizeof name.v4;
    int fd = socket(AF_INET, SOCK_DGRAM, 0);
    assert_return_code(bind(fd, &name.any, size), 0);
    assert_return_code(getsockname(fd, &name.any, &size), 0);
    assert_return_code(connect(fd, &name.any, size), 0);
    *path = udp_make_path(ip_from_v4(&name.v4.sin_addr), name.v4.sin_port);
    return fd;
}

static void a_train_to_a_dead_port_bounces(bool segments)
{
    struct udp udp = { .socket = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK, 0),
                       .family = AF_INET,
                       .segments = segments,
                       .slots = malloc(UDP_SLOTS_SIZE) };
    assert_return_code(setsockopt(udp.socket, SOL_IP, IP_RECVERR, &(int){ 1 }, sizeof(int)), 0);
    udp_prepare_batch(&udp);
    struct path path;
    int dead = hold_dead_port(&path);

    char packet[UDP_QUOTE] = "the start of a packet";
    struct iovec parts[] = { { packet, sizeof packet }, { packet, sizeof packet } };
    struct train train = { parts, COUNT_OF(parts), COUNT_OF(parts) * sizeof packet, sizeof packet };
    assert_int_equal(udp_send(&udp.link, &path, &train), DEPARTED);
    assert_int_equal(poll(&(struct pollfd){ .fd = udp.socket }, 1, 10000), 1);
    struct arrival arrival;
    assert_true(udp_receive(&udp.link, &arrival) || udp_receive(&udp.link, &arrival));
    assert_true(arrival.bounced);
    assert_memory_equal(arrival.bytes, packet, sizeof packet);

    close(dead);
    close(udp.socket);
    free(udp.slots);
}

static void a_bounce_is_noticed_with_offload(UNUSED void **state)
{
    a_train_to_a_dead_port_bounces(true);
}

static void a_bounce_is_noticed_without_offload(UNUSED void **state)
{
    a_train_to_a_dead_port_bounces(false);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_bounce_is_noticed_with_offload),
        cmocka_unit_test(a_bounce_is_noticed_without_offload),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
