/* Event queues. The provider has no events of its own, so they hold what the application writes. */
#include "adapters/ofi/provider.h"

#include "base/cancel.h"
#include "base/clock.h"
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct eq {
    struct fid_eq fid;
    struct fabric *fabric;
    pthread_mutex_t mutex;
    struct list events;
    int fd; /* Readable while there are events. */
};

struct event {
    struct list link;
    uint32_t type;
    size_t size;
    char bytes[];
};

static struct eq *eq_of(struct fid *fid)
{
    return container_of(fid, struct eq, fid.fid);
}

static ssize_t eq_write(struct fid_eq *fid, uint32_t type, const void *bytes, size_t size,
                        UNUSED uint64_t flags)
{
    struct eq *eq = eq_of(&fid->fid);
    struct event *event = size <= MAX_MESSAGE ? malloc(sizeof *event + size) : nullptr;
    if (!event)
        return -FI_ENOMEM;
    *event = (struct event){ .type = type, .size = size };
    memcpy(event->bytes, bytes, size);
    int cancel = cancel_off();
    pthread_mutex_lock(&eq->mutex);
    list_append(&eq->events, &event->link);
    eventfd_write(eq->fd, 1);
    pthread_mutex_unlock(&eq->mutex);
    cancel_restore(cancel);
    return (ssize_t)size;
}

static ssize_t take_event(struct eq *eq, uint32_t *type, void *out, size_t size, uint64_t flags)
{
    if (list_empty(&eq->events))
        return -FI_EAGAIN;
    struct event *event = container_of(eq->events.next, struct event, link);
    if (size < event->size)
        return -FI_ETOOSMALL;
    size = event->size;
    *type = event->type;
    memcpy(out, event->bytes, size);
    if (!(flags & FI_PEEK)) {
        list_remove(&event->link);
        free(event);
        eventfd_read(eq->fd, &(eventfd_t){});
    }
    return (ssize_t)size;
}

static ssize_t eq_sread(struct fid_eq *fid, uint32_t *type, void *out, size_t size, int timeout,
                        uint64_t flags)
{
    struct eq *eq = eq_of(&fid->fid);
    nsec_t deadline = timeout < 0 ? NEVER : clock_now() + (nsec_t)timeout * MSEC;
    int cancel = cancel_off();
    ssize_t ret;
    for (;;) {
        pthread_mutex_lock(&eq->mutex);
        ret = take_event(eq, type, out, size, flags);
        pthread_mutex_unlock(&eq->mutex);
        nsec_t now = clock_now();
        if (ret != -FI_EAGAIN || now >= deadline)
            break;
        struct timespec left = to_timespec(deadline - now);
        ppoll(&(struct pollfd){ .fd = eq->fd, .events = POLLIN }, 1, &left, nullptr);
    }
    cancel_restore(cancel);
    return ret;
}

static ssize_t eq_read(struct fid_eq *fid, uint32_t *type, void *out, size_t size, uint64_t flags)
{
    return eq_sread(fid, type, out, size, 0, flags);
}

static ssize_t eq_readerr(UNUSED struct fid_eq *fid, UNUSED struct fi_eq_err_entry *out,
                          UNUSED uint64_t flags)
{
    return -FI_EAGAIN;
}

static const char *eq_strerror(UNUSED struct fid_eq *fid, int prov_errno, UNUSED const void *data,
                               char *buffer, size_t size)
{
    return ofi_strerror(prov_errno, buffer, size);
}

int ofi_eq_trywait(struct fid *fid)
{
    struct eq *eq = eq_of(fid);
    pthread_mutex_lock(&eq->mutex);
    bool empty = list_empty(&eq->events);
    pthread_mutex_unlock(&eq->mutex);
    return empty ? 0 : -FI_EAGAIN;
}

static int eq_control(struct fid *fid, int command, void *arg)
{
    if (command == FI_GETWAIT)
        *(int *)arg = eq_of(fid)->fd;
    else if (command == FI_GETWAITOBJ)
        *(enum fi_wait_obj *)arg = FI_WAIT_FD;
    else
        return -FI_ENOSYS;
    return 0;
}

static int eq_close(struct fid *fid)
{
    struct eq *eq = eq_of(fid);
    list_each (link, &eq->events)
        free(container_of(link, struct event, link));
    close(eq->fd);
    ofi_fabric_release(eq->fabric);
    free(eq);
    return 0;
}

static struct fi_ops eq_fid_ops = FID_OPS(eq_close, NO_SUCH_CALL, eq_control);

static struct fi_ops_eq eq_ops = {
    .size = sizeof eq_ops,
    .read = eq_read,
    .readerr = eq_readerr,
    .write = eq_write,
    .sread = eq_sread,
    .strerror = eq_strerror,
};

int ofi_eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **opened,
                void *context)
{
    if (attr && !wait_obj_is_offered(attr->wait_obj))
        return -FI_ENOSYS;
    struct eq *eq = malloc(sizeof *eq);
    if (!eq)
        return -FI_ENOMEM;
    *eq = (struct eq){
        .fid = { { FI_CLASS_EQ, context, &eq_fid_ops }, &eq_ops },
        .fabric = container_of(fabric, struct fabric, fid),
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK | EFD_SEMAPHORE),
    };
    if (eq->fd < 0) {
        int error = errno;
        free(eq);
        return -error;
    }
    list_init(&eq->events);
    eq->fabric->users++;
    *opened = &eq->fid;
    return 0;
}
