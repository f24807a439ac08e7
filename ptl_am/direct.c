/* Reading and writing a peer's own memory, by cross-memory attach.
 *
 * A PID proves nothing: it may be reused, and the peer may have closed and freed its buffers. So
 * each read also fetches the peer's token, after the data, and each write fetches it first.
 *
 * A writable buffer has a gate in its owner's lane, which holds the key's ticket. The writer marks
 * the gate for as long as it writes, and the owner can shut only a gate that is not marked. */
#include "ptl_am/shm.h"
#include <errno.h>
#include <poll.h>
#include <sys/uio.h>

enum { KEY_ADDRESS, KEY_SIZE, KEY_TICKET };

/* A ticket is a serial number, then the gate's number, then room for this mark. */
enum { GATE_IN_USE = 1 };

static _Atomic uint64_t *gate_of(struct lane *lane, uint64_t ticket)
{
    return &lane->gates[ticket / 2 % GATES];
}

bool shm_expose(struct ptl_link *base, void *buffer, size_t size, enum ptl_access access,
                struct ptl_key *key)
{
    struct link *link = link_of(base);
    *key = (struct ptl_key){ { [KEY_ADDRESS] = (uintptr_t)buffer, [KEY_SIZE] = size } };
    if (access == PTL_READABLE)
        return true;
    for (unsigned tries = 0; link->out.lane && tries < GATES; tries++) {
        uint64_t ticket = 2 * ++link->tickets;
        _Atomic uint64_t *gate = gate_of(link->out.lane, ticket);
        if (!atomic_load_explicit(gate, memory_order_relaxed)) {
            atomic_store_explicit(gate, ticket, memory_order_release);
            key->words[KEY_TICKET] = ticket;
            return true;
        }
    }
    return false;
}

static bool shut(_Atomic uint64_t *gate)
{
    uint64_t ticket = *gate & ~(uint64_t)GATE_IN_USE;
    return atomic_compare_exchange_strong(gate, &ticket, 0);
}

bool shm_conceal(struct ptl_link *base, const struct ptl_key *key)
{
    uint64_t ticket = key->words[KEY_TICKET];
    return !ticket || shut(gate_of(link_of(base)->out.lane, ticket));
}

static bool peer_is_gone(const struct link *link)
{
    return !link->channel ||
           poll(&(struct pollfd){ .fd = link->channel->fd, .events = POLLRDHUP }, 1, 1) > 0;
}

void direct_revoke(struct link *link)
{
    link->token = 0;
    /* The caller may free its buffers next, and no reader must then find the token. */
    atomic_thread_fence(memory_order_seq_cst);
    for (unsigned i = 0; link->out.lane && i < GATES; i++)
        while (!shut(&link->out.lane->gates[i]) && !peer_is_gone(link))
            continue;
}

static struct iovec remote_part(const struct ptl_span *span)
{
    return (struct iovec){ (void *)(uintptr_t)(span->key->words[KEY_ADDRESS] + span->offset),
                           span->size };
}

static bool moved_all(struct link *link, ssize_t moved, size_t size)
{
    if (moved >= 0 && (size_t)moved == size)
        return true;
    link->shm->attach_failures++;
    link->attach_denied = moved < 0 && (errno == EPERM || errno == ENOSYS || errno == EACCES);
    return false;
}

/* Reads one part, which may be empty, and then the token. */
static bool read_checked(struct link *link, struct iovec local, struct iovec remote)
{
    uint64_t token = 0;
    const struct iovec here[] = { local, { &token, sizeof token } };
    const struct iovec there[] = { remote,
                                   { (void *)(uintptr_t)link->peer_token_address, sizeof token } };
    return moved_all(link, process_vm_readv(link->pid, here, 2, there, 2, 0),
                     local.iov_len + sizeof token) &&
           token == link->peer_token;
}

static bool may_attach(const struct link *link, const struct ptl_span *span)
{
    uint64_t size = span->key->words[KEY_SIZE];
    return link->pid && !link->attach_denied && span->offset <= size &&
           span->size <= size - span->offset;
}

void shm_read(struct ptl_link *base, const struct ptl_span *span, struct ptl_op *op)
{
    struct link *link = link_of(base);
    op->done(op,
             may_attach(link, span) &&
                 read_checked(link, (struct iovec){ span->local, span->size }, remote_part(span)));
}

static bool write_through_gate(struct link *link, const struct ptl_span *span)
{
    uint64_t ticket = span->key->words[KEY_TICKET];
    _Atomic uint64_t *gate = gate_of(link->in.lane, ticket);
    if (!ticket || !atomic_compare_exchange_strong(gate, &ticket, ticket | GATE_IN_USE))
        return false;
    const struct iovec local = { span->local, span->size }, remote = remote_part(span);
    bool written =
        read_checked(link, (struct iovec){}, (struct iovec){}) &&
        moved_all(link, process_vm_writev(link->pid, &local, 1, &remote, 1, 0), span->size);
    atomic_store_explicit(gate, ticket, memory_order_release);
    return written;
}

void shm_write(struct ptl_link *base, const struct ptl_span *span, struct ptl_op *op)
{
    struct link *link = link_of(base);
    op->done(op, may_attach(link, span) && write_through_gate(link, span));
}
