/* Fuzzes shared memory. Two real endpoints talk, and the script writes over their lanes and hubs.
 * Each mapping has a wide fence behind it, so that a stray access faults. */
#include "psm/endpoint.h"
#include "psm/mq/backlog.h"
#include "ptl_am/shm.h"
#include "test/fuzz/parties.h"
#include <poll.h>
#include <sys/mman.h>
#include <sys/uio.h>

/* Wider than any offset and size that a slot can hold. */
constexpr size_t MOAT = (size_t)8 << 30;

void *__real_mmap(void *at, size_t size, int protection, int flags, int fd, off_t offset);
void *__wrap_mmap(void *at, size_t size, int protection, int flags, int fd, off_t offset);
int __real_munmap(void *at, size_t size);
int __wrap_munmap(void *at, size_t size);
int __wrap_poll(struct pollfd *fds, nfds_t count, int timeout);
ssize_t __real_process_vm_writev(pid_t pid, const struct iovec *local, size_t local_count,
                                 const struct iovec *remote, size_t remote_count, size_t flags);
ssize_t __wrap_process_vm_writev(pid_t pid, const struct iovec *local, size_t local_count,
                                 const struct iovec *remote, size_t remote_count, size_t flags);

void *__wrap_mmap(UNUSED void *at, size_t size, int protection, int flags, int fd, off_t offset)
{
    void *fenced = __real_mmap(nullptr, size + MOAT, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(fenced != MAP_FAILED);
    return __real_mmap(fenced, size, protection, flags | MAP_FIXED, fd, offset);
}

int __wrap_munmap(void *at, size_t size)
{
    return __real_munmap(at, size + MOAT);
}

/* A spoilt gate says that the peer is writing, and its owner waits until the peer has gone. */
int __wrap_poll(UNUSED struct pollfd *fds, UNUSED nfds_t count, UNUSED int timeout)
{
    require(tampered);
    return 1;
}

/* A spoilt key harms only the process that gave it out, but here that is ours. */
ssize_t __wrap_process_vm_writev(pid_t pid, const struct iovec *local, size_t local_count,
                                 const struct iovec *remote, size_t remote_count, size_t flags)
{
    touch(local->iov_base, local->iov_len);
    return tampered
               ? (ssize_t)local->iov_len
               : __real_process_vm_writev(pid, local, local_count, remote, remote_count, flags);
}

static void scribble(void *bytes, size_t size)
{
    size_t at = take_below(size);
    take_bytes((char *)bytes + at, min_size(1 + take_below(8), size - at));
}

/* Many frames at once, to take the lane round and make it grow. */
static void flood(skua_epaddr *peer)
{
    for (unsigned count = take_byte(); count--;)
        skua_mq_try_send(peer, (skua_tag){}, nullptr, 0);
}

/* Gives a slot ahead of the reader the turn that it waits for. */
static void forge(struct link *link)
{
    size_t first = (size_t)(link->in.slot - link->in.lane->slots);
    unsigned ahead = take_below(4);
    struct slot *slot = &link->in.lane->slots[(first + ahead) % MOST_SLOTS];
    uint32_t flags_and_size;
    take_bytes(&flags_and_size, sizeof flags_and_size);
    slot->header = (uint64_t)turn_of(link->in.received + ahead) << 32 | flags_and_size;
    /* Offsets count from the end of the blocks, where the bounds are. */
    if (flags_and_size & SLOT_OUTSIDE) {
        take_bytes(&slot->offset, sizeof slot->offset);
        slot->offset += sizeof link->in.hub->blocks;
    }
    receiving_notice(link);
}

static void tamper(const struct party *party)
{
    enum { FLOOD, RESTRAIN, FORGE, SLOT, HEAD, HUB, WAYS };
    skua_epaddr *peer = party_peer(party);
    struct link *link = peer && peer->link ? link_of(peer->link) : nullptr;
    if (!link || !link->in.lane)
        return;
    unsigned way = take_below(WAYS);
    tampered |= way >= FORGE;
    if (way == FLOOD)
        flood(peer);
    else if (way == RESTRAIN) /* Makes transfers of smaller messages. */
        backlog_on_restraint(peer, take_below(5));
    else if (way == FORGE)
        forge(link);
    else if (way == SLOT)
        scribble((void *)link->in.slot, sizeof *link->in.slot);
    else if (way == HEAD)
        scribble(link->in.lane, offsetof(struct lane, slots));
    else
        scribble(link->in.hub, CACHE_LINE);
}

void fuzz_prepare(void)
{
}

void fuzz_run(void)
{
    parties_play("shm", tamper);
}
