/* Waiting for a domain: in a blocking call, on the application's own descriptors, or in the thread
 * of FI_PROGRESS_AUTO. A domain may have several skua_eps, so skua_wait will not do. Each sleeper
 * has a bell of its own, which no other can silence. */
#include "adapters/ofi/provider.h"

#include "base/cancel.h"
#include "base/clock.h"
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

constexpr nsec_t SPIN = MSEC;

/* ---- Sleepers ---- */

static void sleeper_init(struct sleeper *sleeper)
{
    list_init(&sleeper->link);
    sleeper->epoll = sleeper->bell = -1;
}

static void sleeper_fini(struct sleeper *sleeper)
{
    int cancel = cancel_off();
    list_remove(&sleeper->link);
    if (sleeper->epoll >= 0)
        close(sleeper->epoll);
    if (sleeper->bell >= 0)
        close(sleeper->bell);
    sleeper_init(sleeper);
    cancel_restore(cancel);
}

static bool watch(const struct sleeper *sleeper, int fd)
{
    struct epoll_event event = { .events = EPOLLIN };
    return epoll_ctl(sleeper->epoll, EPOLL_CTL_ADD, fd, &event) == 0 || errno == EEXIST;
}

static int sleeper_open(struct sleeper *sleeper)
{
    if (sleeper->epoll >= 0)
        return 0;
    sleeper->epoll = epoll_create1(EPOLL_CLOEXEC);
    if (sleeper->epoll >= 0)
        sleeper->bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (sleeper->bell >= 0 && watch(sleeper, sleeper->bell))
        return 0;
    int error = errno;
    sleeper_fini(sleeper);
    return -error;
}

/* -FI_EAGAIN: there is something to poll for already. */
static int sleeper_arm(struct domain *domain, struct sleeper *sleeper)
{
    int ret = sleeper_open(sleeper);
    if (ret)
        return ret;
    int cancel = cancel_off();
    eventfd_read(sleeper->bell, &(eventfd_t){});
    cancel_restore(cancel);
    list_each (link, &domain->owners) {
        skua_ep *skua = container_of(link, struct endpoint, owners_link)->skua;
        int fd;
        skua_err err = skua_ep_fd(skua, &fd);
        if (!err && !watch(sleeper, fd))
            return -errno;
        if (!err)
            err = skua_ep_arm(skua);
        if (err)
            return -ofi_errno(err);
    }
    if (list_empty(&sleeper->link))
        list_append(&domain->sleepers, &sleeper->link);
    return 0;
}

void ofi_wake_sleepers(struct domain *domain)
{
    int cancel = cancel_off();
    list_each (link, &domain->sleepers) {
        eventfd_write(container_of(link, struct sleeper, link)->bell, 1);
        list_detach(link);
    }
    cancel_restore(cancel);
}

/* ---- The wait objects of completion queues and counters ---- */

int ofi_reporter_init(struct reporter *reporter, enum fi_wait_obj wait_obj)
{
    if (!wait_obj_is_offered(wait_obj))
        return -FI_ENOSYS;
    reporter->wait_obj = wait_obj == FI_WAIT_UNSPEC ? FI_WAIT_FD : wait_obj;
    sleeper_init(&reporter->sleeper);
    return 0;
}

int ofi_reporter_fini(struct reporter *reporter)
{
    if (reporter->users)
        return -FI_EBUSY;
    sleeper_fini(&reporter->sleeper);
    reporter->domain->users--;
    return 0;
}

int ofi_reporter_control(struct reporter *reporter, int command, void *arg)
{
    if (command == FI_GETWAITOBJ) {
        *(enum fi_wait_obj *)arg = reporter->wait_obj;
        return 0;
    }
    if (command != FI_GETWAIT)
        return -FI_ENOSYS;
    if (reporter->wait_obj != FI_WAIT_FD)
        return -FI_ENODATA;
    domain_enter(reporter->domain);
    int ret = sleeper_open(&reporter->sleeper);
    *(int *)arg = reporter->sleeper.epoll;
    domain_leave(reporter->domain);
    return ret;
}

static int try_one(struct fid *fid)
{
    if (fid->fclass == FI_CLASS_EQ)
        return ofi_eq_trywait(fid);
    struct cq *cq = container_of(fid, struct cq, fid.fid);
    struct cntr *cntr = container_of(fid, struct cntr, fid.fid);
    bool is_cq = fid->fclass == FI_CLASS_CQ;
    struct reporter *reporter = is_cq ? &cq->reporter : &cntr->reporter;
    if ((!is_cq && fid->fclass != FI_CLASS_CNTR) || reporter->wait_obj != FI_WAIT_FD)
        return -FI_EINVAL;
    domain_enter(reporter->domain);
    domain_poll(reporter->domain);
    int ret = sleeper_arm(reporter->domain, &reporter->sleeper);
    if (is_cq ? !list_empty(&cq->entries) : ofi_cntr_has_changed(cntr))
        ret = -FI_EAGAIN;
    domain_leave(reporter->domain);
    return ret;
}

int ofi_trywait(UNUSED struct fid_fabric *fabric, struct fid **fids, int count)
{
    int ret = 0;
    for (int i = 0; !ret && i < count; i++)
        ret = try_one(fids[i]);
    return ret;
}

/* ---- Blocking calls ---- */

struct wait {
    struct domain *domain;
    bool (*ready)(void *arg);
    void *arg;
    struct sleeper sleeper;
};

/* Called with the lock held, and releases it meanwhile. Returns whether the wait is over. If the
 * descriptors cannot be had, the caller just goes on spinning. */
static bool sleep_until(struct wait *wait, nsec_t now, nsec_t deadline)
{
    if (sleeper_arm(wait->domain, &wait->sleeper) != 0)
        return false;
    /* The engine's helper may have served a peer before we armed. */
    if (wait->ready(wait->arg))
        return true;
    struct pollfd fd = { .fd = wait->sleeper.epoll, .events = POLLIN };
    struct timespec left = to_timespec(deadline - now);
    domain_leave(wait->domain);
    int cancel = cancel_off();
    ppoll(&fd, 1, deadline == NEVER ? nullptr : &left, nullptr);
    cancel_restore(cancel);
    domain_enter(wait->domain);
    list_detach(&wait->sleeper.link);
    return false;
}

int ofi_wait(struct domain *domain, bool (*ready)(void *arg), void *arg, int milliseconds)
{
    struct wait wait = { .domain = domain, .ready = ready, .arg = arg };
    sleeper_init(&wait.sleeper);
    nsec_t deadline = 0, quiet_since = 0;
    bool in_time = true, slept = false, over;
    domain_enter(domain);
    for (unsigned polls = 1; !(over = ready(arg)) && in_time; polls++) {
        if (domain_poll(domain)) {
            quiet_since = 0;
            slept = false;
        }
        if (slept || !milliseconds || polls % POLLS_PER_CLOCK_READ == 0) {
            nsec_t now = clock_now();
            if (!deadline)
                deadline = milliseconds < 0 ? NEVER : now + (nsec_t)milliseconds * MSEC;
            quiet_since = quiet_since ? quiet_since : now;
            in_time = now < deadline;
            slept = in_time && now - quiet_since >= SPIN;
            if (slept && (over = sleep_until(&wait, now, deadline)))
                break;
        }
        domain_leave_after_poll(domain);
        domain_enter(domain);
    }
    if (wait.sleeper.epoll >= 0)
        sleeper_fini(&wait.sleeper);
    domain_leave(domain);
    return over ? 0 : -FI_ETIMEDOUT;
}
