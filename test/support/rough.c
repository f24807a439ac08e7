/* The rough transport: endpoints, connections and progress. */
#include "test/support/rough.h"

#include "base/memfd.h"
#include <endian.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

static pthread_mutex_t world_lock = PTHREAD_MUTEX_INITIALIZER;
static struct list world = { &world, &world };
static unsigned opened;

void rough_broken(const char *promise, const char *op)
{
    log_line("the engine broke the transport contract in %s: %s", op, promise);
    abort();
}

void rough_lock(void)
{
    pthread_mutex_lock(&world_lock);
}

void rough_unlock(void)
{
    pthread_mutex_unlock(&world_lock);
}

struct rough *rough_enter(struct ptl *ptl)
{
    struct rough *rough = container_of(ptl, struct rough, ptl);
    rough_lock();
    bool endpoint_is_locked = !rough->depth || pthread_equal(rough->caller, pthread_self());
    rough_require(endpoint_is_locked);
    free(rough->reserved); /* It was given up. */
    rough->reserved = nullptr;
    rough->caller = pthread_self();
    rough->depth++;
    return rough;
}

struct rough_end *rough_enter_link(struct ptl_link *link)
{
    struct rough_end *end = container_of(link, struct rough_end, link);
    rough_require(link->ops == &rough_ops && end->known);
    rough_enter(link->ptl);
    return end;
}

void rough_leave(struct rough *rough)
{
    rough->depth--;
    rough_unlock();
}

static bool cancellation_is_off(void)
{
    int state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    return state == PTHREAD_CANCEL_DISABLE;
}

void *rough_alloc(size_t size)
{
    void *memory = malloc(size);
    if (!memory)
        abort();
    return memset(memory, ROUGH_GARBAGE, size);
}

void rough_wake(struct rough *rough)
{
    if (rough->armed) {
        syscall(SYS_write, rough->ptl.fd, &(uint64_t){ 1 }, sizeof(uint64_t));
        rough->rung = true;
    }
}

bool rough_balks(struct rough *rough)
{
    bool balks = rng_one_in(&rough->rng, 5);
    if (balks) {
        rough->retry_due = true;
        rough_wake(rough);
    }
    return balks;
}

static struct rough_end *end_make(struct rough *owner, const struct ptl_addr *peer)
{
    struct rough_end *end = rough_alloc(sizeof *end);
    *end = (struct rough_end){
        .link = { .ops = &rough_ops, .ptl = &owner->ptl, .eager_limit = 3000, .stream_frame = KIB },
        .owner = owner,
        .peer_epid = le64toh(peer->epid),
    };
    list_init(&end->inbox);
    list_init(&end->jobs);
    list_init(&end->windows);
    list_append(&owner->ends, &end->in_owner);
    rough_wake(owner);
    return end;
}

static void end_free(struct rough_end *end, skua_err peers_fate)
{
    rough_drop_frames(end);
    rough_drop_memory(end);
    if (end->other) {
        end->other->other = nullptr;
        end->other->fate = peers_fate;
        rough_wake(end->other->owner);
    }
    list_remove(&end->in_owner);
    explicit_bzero(end, sizeof *end);
    free(end);
}

static struct rough_end *oldest_end(struct rough *rough, uint64_t epid)
{
    list_each (item, &rough->ends) {
        struct rough_end *end = container_of(item, struct rough_end, in_owner);
        if (end->peer_epid == epid)
            return end;
    }
    return nullptr;
}

static skua_err rough_open(const struct ptl_params *params, struct ptl **ptl)
{
    rough_require(cancellation_is_off());
    int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (fd < 0)
        return fail(SKUA_ERR_SYSTEM, "cannot make an eventfd: %m");
    struct rough *rough = rough_alloc(sizeof *rough);
    rough_lock();
    *rough = (struct rough){
        .ptl = { .ops = &rough_ops, .fd = fd },
        .addr = params->addr,
        .rng = rng_make(opened++),
    };
    list_init(&rough->ends);
    list_append(&world, &rough->in_world);
    rough_unlock();
    *ptl = &rough->ptl;
    return SKUA_OK;
}

static void rough_close(struct ptl *ptl)
{
    struct rough *rough = rough_enter(ptl);
    rough_require(cancellation_is_off() && rough->depth == 1);
    list_each (item, &rough->ends) {
        struct rough_end *end = container_of(item, struct rough_end, in_owner);
        rough_require(!end->known);
        end_free(end, SKUA_ERR_CLOSED);
    }
    list_remove(&rough->in_world);
    rough_leave(rough);
    close_fd(&ptl->fd);
    free(rough);
}

static struct rough_end *call(struct rough *rough, const struct ptl_addr *addr)
{
    list_each (item, &world) {
        struct rough *callee = container_of(item, struct rough, in_world);
        if (callee == rough || callee->addr->epid != addr->epid)
            continue;
        struct rough_end *end = end_make(rough, addr);
        if (memcmp(callee->addr->secret, addr->secret, sizeof addr->secret) != 0) {
            end->fate = SKUA_ERR_UNREACHABLE;
        } else {
            end->other = end_make(callee, rough->addr);
            end->other->other = end;
        }
        return end;
    }
    return nullptr;
}

static skua_err rough_connect(struct ptl *ptl, const struct ptl_addr *addr, struct ptl_link **link)
{
    struct rough *rough = rough_enter(ptl);
    rough_require(cancellation_is_off());
    struct rough_end *crossed = oldest_end(rough, le64toh(addr->epid));
    rough_require(!crossed || !crossed->known);
    struct rough_end *end = crossed ? crossed : call(rough, addr);
    if (end) {
        end->known = true;
        *link = &end->link;
    }
    rough_leave(rough);
    return end ? SKUA_OK : fail(SKUA_ERR_UNREACHABLE, "no such endpoint in this process");
}

static void rough_disconnect(struct ptl_link *link)
{
    struct rough_end *end = rough_enter_link(link);
    struct rough *rough = end->owner;
    rough_require(cancellation_is_off());
    rough_require(!rough->polling || rough->losing == end);
    rough->losing = nullptr;
    end_free(end, SKUA_ERR_CLOSED);
    rough_leave(rough);
}

static void announce(struct rough_end *end)
{
    end->known = true;
    rough_unlock();
    bool welcome = ptl_accepted(&end->link, end->peer_epid);
    rough_lock();
    if (!welcome)
        end_free(end, SKUA_ERR_UNREACHABLE);
}

static void report_loss(struct rough_end *end)
{
    struct rough *rough = end->owner;
    rough->losing = end;
    rough_unlock();
    ptl_lost(&end->link, fail(end->fate, "the peer left, or did not admit us"));
    rough_lock();
    rough_require(!rough->losing);
}

static bool has_work(const struct rough_end *end)
{
    return !end->known || !end->other || end->inbox_count || !list_empty(&end->jobs);
}

static void end_poll(struct rough_end *end)
{
    if (!end->known) {
        if (oldest_end(end->owner, end->peer_epid) == end)
            announce(end);
    } else if (!end->other && !end->inbox_count) {
        report_loss(end);
    } else {
        rough_finish_some(end);
        rough_deliver_some(end);
    }
}

static int rough_poll(struct ptl *ptl, bool thorough UNUSED)
{
    struct rough *rough = rough_enter(ptl);
    rough_require(rough->depth == 1);
    int events = rough->retry_due || rough->rung;
    rough->retry_due = false;
    rough->polling = true;
    list_each (item, &rough->ends) {
        struct rough_end *end = container_of(item, struct rough_end, in_owner);
        if (has_work(end)) {
            events++;
            end_poll(end);
        }
    }
    rough->polling = false;
    if (events && rough->armed) {
        syscall(SYS_read, ptl->fd, &(uint64_t){}, sizeof(uint64_t));
        rough->armed = rough->rung = false;
    }
    rough_leave(rough);
    return events;
}

static nsec_t rough_arm(struct ptl *ptl)
{
    struct rough *rough = rough_enter(ptl);
    rough_require(cancellation_is_off());
    bool busy = rough->retry_due;
    list_each (item, &rough->ends)
        busy |= has_work(container_of(item, struct rough_end, in_owner));
    rough->armed = true;
    rough_leave(rough);
    return busy ? 0 : NEVER;
}

static void rough_counters(struct ptl *ptl, skua_counter_visitor *visit, void *context)
{
    static const char *const names[ROUGH_COUNTERS] = {
        "rough_refused", "rough_lent", "rough_read", "rough_written", "rough_failed",
    };
    const struct rough *rough = container_of(ptl, struct rough, ptl);
    for (size_t i = 0; i < ROUGH_COUNTERS; i++)
        visit(context, rough_ops.name, names[i], rough->counters[i]);
}

const struct ptl_ops rough_ops = {
    .name = "rough",
    .open = rough_open,
    .close = rough_close,
    .connect = rough_connect,
    .disconnect = rough_disconnect,
    .reserve = rough_reserve,
    .commit = rough_commit,
    .lend = rough_lend,
    .flushed = rough_flushed,
    .poll = rough_poll,
    .arm = rough_arm,
    .expose = rough_expose,
    .conceal = rough_conceal,
    .remove_region = rough_remove_region,
    .grant = rough_grant,
    .read = rough_read,
    .write = rough_write,
    .counters = rough_counters,
};
