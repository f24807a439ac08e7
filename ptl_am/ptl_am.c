/* The shared-memory transport: opening, closing, and what it says about itself. */
#include "base/forks.h"
#include "base/membarrier.h"
#include "base/memfd.h"
#include "base/thread.h"
#include "ptl_am/placement.h"
#include "ptl_am/shm.h"
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/single_threaded.h>
#include <sys/uio.h>

static void shm_close(struct ptl *ptl)
{
    struct shm *shm = shm_of(ptl);
    list_each (item, &shm->links)
        link_free(container_of(item, struct link, links_link));
    list_each (item, &shm->strangers) {
        struct channel *stranger = container_of(item, struct channel, strangers_link);
        channel_close(shm, &stranger);
    }
    if (shm->hub)
        munmap(shm->hub, sizeof *shm->hub);
    close_fd(&shm->hub_fd);
    close_everywhere(&shm->listener);
    close_fd(&shm->last_resort_fd);
    close_fd(&shm->ptl.fd);
    free(shm);
}

static skua_err make_hub(struct shm *shm)
{
    shm->hub_fd = memfd_make("skua-hub", sizeof *shm->hub);
    shm->hub = shm->hub_fd < 0 ? nullptr : memfd_map(shm->hub_fd, sizeof *shm->hub);
    if (!shm->hub)
        return fail(SKUA_ERR_SYSTEM, "cannot make shared memory: %m");
    shm->last_resort_fd = fcntl(shm->hub_fd, F_DUPFD_CLOEXEC, 0);
    shm->ptl.fd = epoll_create1(EPOLL_CLOEXEC);
    if (shm->last_resort_fd < 0 || shm->ptl.fd < 0)
        return fail(SKUA_ERR_SYSTEM, "cannot get a descriptor: %m");
    if (getentropy(&shm->tokens, sizeof shm->tokens) < 0)
        return fail(SKUA_ERR_SYSTEM, "cannot get random bytes: %m");
    return SKUA_OK;
}

static void *enrol(void *unused)
{
    fence_enrol();
    return unused;
}

/* With other threads about, the kernel takes a grace period of some 10 ms. Only a link must wait.
 */
static void enrol_soon(void)
{
    pthread_t thread;
    if (__libc_single_threaded)
        fence_enrol();
    else if (thread_spawn(&thread, "skua-enrol", enrol, nullptr))
        pthread_detach(thread);
}

static skua_err shm_open_ptl(const struct ptl_params *params, struct ptl **ptl)
{
    struct shm *shm = malloc(sizeof *shm);
    if (!shm)
        return fail(SKUA_ERR_MEMORY, "out of memory");
    *shm = (struct shm){
        .ptl = { .ops = &ptl_am_ops, .fd = -1 },
        .addr = params->addr,
        .hub_fd = -1,
        .listener = -1,
        .last_resort_fd = -1,
    };
    for (size_t i = 0; i < BELL_BITS; i++)
        list_init(&shm->groups[i]);
    list_init(&shm->cooling);
    list_init(&shm->refused);
    list_init(&shm->links);
    list_init(&shm->strangers);
    list_init(&shm->retries);
    list_init(&shm->pool);
    params->addr->numa_node = placement_here();
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, enrol_soon);

    skua_err err = make_hub(shm);
    if (!err)
        err = channel_listen(shm);
    if (err)
        shm_close(&shm->ptl);
    else
        *ptl = &shm->ptl;
    return err;
}

static void shm_counters(struct ptl *ptl, skua_counter_visitor *visit, void *context)
{
    const struct shm *shm = shm_of(ptl);
    visit(context, ptl->ops->name, "turned_away", shm->turned_away);
    visit(context, ptl->ops->name, "wakeups_sent", shm->wakeups);
    visit(context, ptl->ops->name, "attach_failures", shm->attach_failures);
}

/* What stands in the way of cross-memory attach, as far as can be told without a peer. */
static const char *attach_obstacle(void)
{
    char from = 0, to;
    if (process_vm_readv(getpid(), &(struct iovec){ &to, 1 }, 1, &(struct iovec){ &from, 1 }, 1,
                         0) != 1)
        return "process_vm_readv is refused, so a large message moves only while its sender "
               "polls; allow it in the seccomp profile";
    int scope = '0';
    FILE *yama = fopen("/proc/sys/kernel/yama/ptrace_scope", "re");
    if (yama) {
        scope = fgetc(yama);
        fclose(yama);
    }
    return scope == '0' ? nullptr
                        : "Yama restricts it, so a large message may move only while its sender "
                          "polls; set kernel.yama.ptrace_scope=0";
}

static void shm_describe(struct ptl *ptl, skua_fact_visitor *visit, void *context)
{
    char text[128];
    visit(context, "reaches", "endpoints of this user in this network namespace", true);
    snprintf(text, sizeof text, "%d bytes", EAGER_LIMIT);
    visit(context, "eager limit", text, true);

    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    snprintf(text, sizeof text, "one descriptor each, of the %llu that ulimit -n allows",
             (unsigned long long)files.rlim_cur);
    visit(context, "peers", text, true);

    const char *obstacle = attach_obstacle();
    visit(context, "cross-memory attach", obstacle ? obstacle : "available", !obstacle);
    bool enrolled = fence_enrol();
    visit(context, "membarrier",
          enrolled ? "available"
                   : "refused, so each message costs an atomic instruction; use Linux 4.16 or "
                     "later, and allow it in the seccomp profile",
          enrolled);
    bool placed = placement_prefer(shm_of(ptl)->hub, sizeof(struct hub), placement_here());
    visit(context, "NUMA placement",
          placed ? "available"
                 : "unavailable, so lanes lie near their writer; install libnuma1 and allow mbind",
          placed);
}

const struct ptl_ops ptl_am_ops = {
    .name = "shm",
    .shares_frames = true,
    .open = shm_open_ptl,
    .close = shm_close,
    .connect = shm_connect,
    .disconnect = shm_disconnect,
    .reserve = shm_reserve,
    .commit = shm_commit,
    .poll = shm_poll,
    .arm = shm_arm,
    .expose = shm_expose,
    .conceal = shm_conceal,
    .read = shm_read,
    .write = shm_write,
    .grant = shm_grant,
    .map = shm_map,
    .counters = shm_counters,
    .describe = shm_describe,
};
