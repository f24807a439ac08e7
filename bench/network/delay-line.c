/* Usage: delay-line MICROSECONDS GBITS NAME NAME
 * Makes two tun devices and passes packets between them until it is killed. Those from the first
 * cross a wire of that speed and delay. Trains pass as one packet, which needs Linux 6.2. */
#include "base/clock.h"
#include "base/compiler.h"
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { PACKET_ROOM = 68 * KIB, SLOTS = 1024, SEGMENT_UDP4 = 0x20, SEGMENT_UDP6 = 0x40 };

struct packet {
    struct packet *next;
    nsec_t due;
    size_t size;
    char bytes[PACKET_ROOM];
};

struct line {
    int in, out;
    nsec_t delay, free_at;
    double nsec_per_byte;
    struct packet *head, **end;
};

static struct packet *spare;

static int make_device(const char *name)
{
    struct ifreq request = { .ifr_flags = IFF_TUN | IFF_NO_PI | IFF_VNET_HDR };
    snprintf(request.ifr_name, sizeof request.ifr_name, "%s", name);
    int fd = open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || ioctl(fd, TUNSETIFF, &request) < 0 ||
        ioctl(fd, TUNSETOFFLOAD, TUN_F_CSUM | SEGMENT_UDP4 | SEGMENT_UDP6) < 0)
        err(1, "%s", name);
    return fd;
}

/* Returns when the next packet is due. */
static nsec_t move(struct line *line)
{
    for (ssize_t size; spare && (size = read(line->in, spare->bytes, PACKET_ROOM)) > 0;) {
        struct packet *packet = *line->end = spare;
        spare = packet->next;
        packet->next = nullptr;
        line->free_at =
            max_size(line->free_at, clock_now()) + (nsec_t)((double)size * line->nsec_per_byte);
        packet->due = line->free_at + line->delay;
        packet->size = (size_t)size;
        line->end = &packet->next;
    }
    for (struct packet *packet; (packet = line->head) && packet->due <= clock_now();) {
        /* EIO: the device is not up yet. */
        if (write(line->out, packet->bytes, packet->size) < 0 && errno != EIO)
            err(1, "cannot pass a packet on");
        line->head = packet->next;
        if (!line->head)
            line->end = &line->head;
        packet->next = spare;
        spare = packet;
    }
    return line->head ? line->head->due : NEVER;
}

int main(int argc, char **argv)
{
    if (argc != 5 || strtod(argv[2], nullptr) <= 0)
        errx(2, "usage: delay-line MICROSECONDS GBITS NAME NAME");
    static struct packet packets[SLOTS];
    for (size_t i = 0; i < SLOTS; i++) {
        packets[i].next = spare;
        spare = &packets[i];
    }
    int a = make_device(argv[3]), b = make_device(argv[4]);
    struct line there = {
        a,       b,          strtoul(argv[1], nullptr, 10) * USEC, 0, 8 / strtod(argv[2], nullptr),
        nullptr, &there.head
    };
    struct line back = { b, a, 0, 0, 0, nullptr, &back.head };
    prctl(PR_SET_TIMERSLACK, 1);
    for (;;) {
        nsec_t due = earlier(move(&there), move(&back)), now = clock_now();
        struct timespec timeout = to_timespec(earlier(due - earlier(now, due), SEC));
        ppoll((struct pollfd[]){ { a, POLLIN, 0 }, { b, POLLIN, 0 } }, 2, &timeout, nullptr);
    }
}
