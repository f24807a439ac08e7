/* One descriptor to sleep on: it turns readable with any that it watches, or at a set time. */
#ifndef PSM_ALARM_H
#define PSM_ALARM_H

#include "base/clock.h"

struct alarm {
    int fd, timer;
};

#define ALARM_NONE ((struct alarm){ -1, -1 })

/* These two return false, with errno set, on failure. */
bool alarm_init(struct alarm *alarm);
bool alarm_watch(const struct alarm *alarm, int fd);
void alarm_fini(struct alarm *alarm);

/* Replaces the time that was set, even if it has passed. 0 rings at once; NEVER is silent. */
void alarm_set(const struct alarm *alarm, nsec_t time);

/* Returns when the alarm is readable, or after a signal. Not a cancellation point. */
void alarm_wait(const struct alarm *alarm);

#endif
