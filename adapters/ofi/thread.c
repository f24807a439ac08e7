/* FI_PROGRESS_AUTO: a thread that polls a domain while the application does not. */
#include "adapters/ofi/provider.h"

#include "base/cancel.h"
#include "base/clock.h"
#include "base/thread.h"

/* How long the application must have been away for the thread to poll. */
constexpr nsec_t ABSENCE = MSEC;

struct watch {
    struct domain *domain;
    unsigned polls; /* The domain's, at the last look. */
};

/* Between two looks, our own wait polls at most once. */
static bool application_is_back(void *arg)
{
    struct watch *watch = arg;
    unsigned before = watch->polls;
    watch->polls = watch->domain->polls;
    return watch->domain->stop_thread || watch->polls - before > 1;
}

static void *stand_in(void *arg)
{
    struct watch watch = { .domain = arg };
    const struct timespec absence = to_timespec(ABSENCE);
    while (!watch.domain->stop_thread) {
        watch.polls = watch.domain->polls;
        nanosleep(&absence, nullptr);
        if (watch.polls == watch.domain->polls)
            ofi_wait(watch.domain, application_is_back, &watch, -1);
    }
    return nullptr;
}

int ofi_need_thread(struct domain *domain)
{
    if (!domain->automatic || domain->has_thread)
        return 0;
    domain->has_thread = thread_spawn(&domain->thread, "skua-progress", stand_in, domain);
    return domain->has_thread ? 0 : -FI_ENOMEM;
}

void ofi_stop_thread(struct domain *domain)
{
    if (!domain->has_thread)
        return;
    domain_enter(domain);
    domain->stop_thread = true;
    domain_wake(domain);
    domain_leave(domain);
    int cancel = cancel_off();
    pthread_join(domain->thread, nullptr);
    cancel_restore(cancel);
}
