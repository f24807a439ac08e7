#include "psm/alarm.h"

#include "base/memfd.h"
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

bool alarm_watch(const struct alarm *alarm, int fd)
{
    return epoll_ctl(alarm->fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){ .events = EPOLLIN }) == 0;
}

bool alarm_init(struct alarm *alarm)
{
    alarm->fd = epoll_create1(EPOLL_CLOEXEC);
    alarm->timer = alarm->fd < 0 ? -1 : timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    return alarm->timer >= 0 && alarm_watch(alarm, alarm->timer);
}

void alarm_fini(struct alarm *alarm)
{
    close_fd(&alarm->fd);
    close_fd(&alarm->timer);
}

void alarm_set(const struct alarm *alarm, nsec_t time)
{
    /* To timerfd a time of 0 means never, and 1 is just as surely past. */
    struct itimerspec setting = { .it_value = to_timespec(time == NEVER ? 0 : time ? time : 1) };
    timerfd_settime(alarm->timer, TFD_TIMER_ABSTIME, &setting, nullptr);
}

void alarm_wait(const struct alarm *alarm)
{
    struct epoll_event event;
    syscall(SYS_epoll_pwait, alarm->fd, &event, 1, -1, nullptr, 0);
}
