/* The link's descriptor, and what comes through it: completions, answers, and news of the ports. */
#include "ptl_ips/verbs/verbs.h"

#include "base/cancel.h"
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>

constexpr nsec_t RESTART_GAP = 10 * MSEC;

bool events_add(struct verbs *verbs, int fd, size_t rail, enum source source)
{
    struct epoll_event event = { EPOLLIN, { .u64 = rail * SOURCES + source } };
    return epoll_ctl(verbs->link.fd, EPOLL_CTL_ADD, fd, &event) == 0;
}

bool events_watch_rail(struct verbs *verbs, size_t rail)
{
    int news = verbs->rails[rail].context->async_fd, channel = verbs->rails[rail].channel->fd;
    return (fcntl(news, F_SETFL, O_NONBLOCK) == 0 && fcntl(channel, F_SETFL, O_NONBLOCK) == 0 &&
            events_add(verbs, news, rail, SOURCE_DEVICE) &&
            events_add(verbs, channel, rail, SOURCE_CHANNEL)) ||
           fail(false, "cannot watch its descriptors: %m");
}

/* ---- The device's news ---- */

static void on_port_event(struct verbs *verbs, size_t index)
{
    struct rail *rail = &verbs->rails[index];
    struct station *station = &verbs->stations[index];
    uint16_t pkey_index = rail->pkey_index;
    verbs->port_events++;
    rail_refresh(rail);
    sa_forget(station);
    routes_doubt(verbs, index);
    station->queue.broken |= rail->pkey_index != pkey_index;
}

/* The descriptors of a device that has been removed stay readable for ever. */
static void abandon(struct verbs *verbs, size_t index)
{
    struct rail *rail = &verbs->rails[index];
    rail->is_up = false;
    verbs->stations[index].is_abandoned = true;
    epoll_ctl(verbs->link.fd, EPOLL_CTL_DEL, rail->context->async_fd, nullptr);
    epoll_ctl(verbs->link.fd, EPOLL_CTL_DEL, rail->channel->fd, nullptr);
    sa_abandon(verbs, index);
}

static void on_event(struct verbs *verbs, size_t index, const struct ibv_async_event *event)
{
    struct queue *queue = &verbs->stations[index].queue;
    switch (event->event_type) {
    case IBV_EVENT_PORT_ACTIVE:
    case IBV_EVENT_PORT_ERR:
    case IBV_EVENT_LID_CHANGE:
    case IBV_EVENT_PKEY_CHANGE:
    case IBV_EVENT_SM_CHANGE:
    case IBV_EVENT_CLIENT_REREGISTER:
    case IBV_EVENT_GID_CHANGE:
        if (event->element.port_num == verbs->rails[index].port)
            on_port_event(verbs, index);
        break;
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
        queue->broken |= event->element.qp == queue->qp;
        break;
    case IBV_EVENT_CQ_ERR:
        if (event->element.cq == queue->send_cq || event->element.cq == queue->receive_cq)
            abandon(verbs, index);
        break;
    case IBV_EVENT_DEVICE_FATAL:
        abandon(verbs, index);
        break;
    default:
        break;
    }
    rdma_on_event(verbs->rdma, index, event);
}

static void take_news(struct verbs *verbs, size_t index)
{
    for (struct ibv_async_event event; !verbs->stations[index].is_abandoned;) {
        if (ibv.get_async_event(verbs->rails[index].context, &event) == 0)
            ibv.ack_async_event(&event);
        else if (errno == EIO)
            event = (struct ibv_async_event){ .event_type = IBV_EVENT_DEVICE_FATAL };
        else
            return;
        on_event(verbs, index, &event);
    }
}

/* ---- Chores ---- */

static void empty_channel(const struct rail *rail)
{
    struct ibv_cq *cq;
    for (void *is_armed; ibv.get_cq_event(rail->channel, &cq, &is_armed) == 0;) {
        ibv.ack_cq_events(cq, 1);
        *(bool *)is_armed = false;
    }
}

/* A channel must stay readable for a sleeper, so it is emptied only when it is armed again. */
static void take_ready(struct verbs *verbs, bool with_channels)
{
    struct epoll_event ready[MAX_RAILS * SOURCES];
    int count = epoll_wait(verbs->link.fd, ready, COUNT_OF(ready), 0);
    for (int i = 0; i < count; i++) {
        size_t rail = ready[i].data.u64 / SOURCES;
        enum source source = ready[i].data.u64 % SOURCES;
        if (source == SOURCE_DEVICE)
            take_news(verbs, rail);
        else if (source == SOURCE_SUBNET)
            sa_progress(&verbs->stations[rail]);
        else if (with_channels)
            empty_channel(&verbs->rails[rail]);
    }
}

static nsec_t restart_time(const struct verbs *verbs, size_t rail)
{
    const struct station *station = &verbs->stations[rail];
    return station->queue.broken && verbs->rails[rail].is_up ? station->restart_at : NEVER;
}

static void do_chores(struct verbs *verbs, bool with_channels)
{
    int cancel = cancel_off();
    take_ready(verbs, with_channels);
    nsec_t now = clock_now();
    verbs->has_chores = false;
    for (size_t rail = 0; rail < verbs->rail_count; rail++) {
        struct station *station = &verbs->stations[rail];
        if (station->asking || sa_deadline(station) <= now)
            sa_progress(station);
        verbs->has_chores |= station->asking;
        queue_reap(&station->queue);
        if (restart_time(verbs, rail) <= now) {
            queue_restart(&station->queue);
            station->restart_at = now + RESTART_GAP;
        }
    }
    routes_tidy(verbs);
    cancel_restore(cancel);
}

void events_attend(struct verbs *verbs)
{
    do_chores(verbs, false);
}

nsec_t events_deadline(const struct verbs *verbs)
{
    nsec_t deadline = NEVER;
    for (size_t rail = 0; rail < verbs->rail_count; rail++)
        deadline = earlier(deadline,
                           earlier(sa_deadline(&verbs->stations[rail]), restart_time(verbs, rail)));
    return deadline;
}

/* ---- Sleeping ---- */

/* A notification tells only of what completes after the request, so a look must follow. */
void events_watch(struct datalink *link, bool watched)
{
    struct verbs *verbs = verbs_of(link);
    link->watched = watched;
    if (!watched)
        return;
    do_chores(verbs, true);
    link->backlog = !list_empty(&verbs->bounces);
    for (size_t rail = 0; rail < verbs->rail_count; rail++) {
        struct queue *queue = &verbs->stations[rail].queue;
        if (!cq_arm(queue->receive_cq) && verbs->rails[rail].is_up)
            link->watched = false;
        link->backlog |= queue_peek(queue);
    }
}

void events_wait(struct datalink *link, nsec_t until)
{
    nsec_t now = clock_now();
    until = earlier(until, events_deadline(verbs_of(link)));
    struct timespec timeout = to_timespec(until - earlier(now, until));
    if (!link->backlog)
        ppoll(&(struct pollfd){ .fd = link->fd, .events = POLLIN }, 1, &timeout, nullptr);
}
