/* A rank's end of PMIx. libpmix is loaded only under a launcher that speaks it. */
#include "base/error.h"
#include "base/symbols.h"
#include "base/words.h"
#include "job/launcher.h"
#include <pmix.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

static const pmix_key_t address_key = "skua.address";
static const pmix_key_t job_size_key = PMIX_JOB_SIZE, local_size_key = PMIX_LOCAL_SIZE;
static const pmix_info_t collect = { .key = PMIX_COLLECT_DATA,
                                     .value = { .type = PMIX_BOOL, .data.flag = true } };

static struct {
    typeof(PMIx_Init) *init;
    typeof(PMIx_Finalize) *finalize;
    typeof(PMIx_Put) *put;
    typeof(PMIx_Commit) *commit;
    typeof(PMIx_Get) *get;
    typeof(PMIx_Fence) *fence;
    typeof(PMIx_Fence_nb) *fence_nb;
    typeof(PMIx_Error_string) *error_string;
} pmix;

static pmix_proc_t self;
static int fence_fd = -1; /* Counts the fences that have ended. */
static _Atomic pmix_status_t fence_status;

static skua_err load(void)
{
    static const struct symbol symbols[] = {
        { "PMIx_Init", &pmix.init },
        { "PMIx_Finalize", &pmix.finalize },
        { "PMIx_Put", &pmix.put },
        { "PMIx_Commit", &pmix.commit },
        { "PMIx_Get", &pmix.get },
        { "PMIx_Fence", &pmix.fence },
        { "PMIx_Fence_nb", &pmix.fence_nb },
        { "PMIx_Error_string", &pmix.error_string },
        {},
    };
    static struct library library = { .file = "libpmix.so.2", .global = true, .symbols = symbols };
    if (library_load(&library))
        return SKUA_OK;
    return fail(SKUA_ERR_SYSTEM,
                "this launcher speaks PMIx, but %s; install it or add it to LD_LIBRARY_PATH",
                explanation());
}

static skua_err check(pmix_status_t status, const char *call)
{
    if (status == PMIX_SUCCESS)
        return SKUA_OK;
    return fail(SKUA_ERR_UNREACHABLE, "the launcher's %s failed: %s", call,
                pmix.error_string(status));
}

/* The thread that libpmix starts must not take the program's signals. */
static skua_err connect_to_server(void)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pmix_status_t status = pmix.init(&self, nullptr, 0);
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    return check(status, "PMIx_Init");
}

static skua_err get(pmix_rank_t rank, const char *key, pmix_data_type_t type, pmix_value_t *value)
{
    pmix_proc_t owner = self;
    owner.rank = rank;
    pmix_value_t *found;
    skua_err err = check(pmix.get(&owner, key, nullptr, 0, &found), "PMIx_Get");
    if (err)
        return err;
    *value = *found;
    free(found);
    if (value->type != type)
        return fail(SKUA_ERR_PROTOCOL, "the launcher's %s has type %d", key, value->type);
    return SKUA_OK;
}

static skua_err join(struct membership *membership)
{
    if (fence_fd < 0 && (fence_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
        return fail(SKUA_ERR_SYSTEM, "cannot make an eventfd: %m");
    pmix_value_t size, here;
    skua_err err = load();
    if (!err)
        err = connect_to_server();
    if (!err)
        err = get(PMIX_RANK_WILDCARD, job_size_key, PMIX_UINT32, &size);
    if (err)
        return err;
    *membership = (struct membership){
        .rank = (int)self.rank,
        .size = (int)size.data.uint32,
        .one_host = get(PMIX_RANK_WILDCARD, local_size_key, PMIX_UINT32, &here) == SKUA_OK &&
                    here.data.uint32 == size.data.uint32,
        .fd = fence_fd,
    };
    return SKUA_OK;
}

/* Unless a fence collects, an address travels only when somebody asks for it. But under Slurm
 * 22.05 a fence that collects nothing waits only for the ranks of its own host. */
static const pmix_info_t *fence_option(void)
{
    return starts_with(self.nspace, "slurm.") ? &collect : nullptr;
}

/* A host's server goes with its last rank, and a handler elsewhere may yet want an address. */
static skua_err leave(void)
{
    skua_err err =
        check(pmix.fence(nullptr, 0, fence_option(), fence_option() != nullptr), "PMIx_Fence");
    return err ? err : check(pmix.finalize(nullptr, 0), "PMIx_Finalize");
}

static skua_err put_address(const skua_addr *addr)
{
    pmix_value_t value = { .type = PMIX_BYTE_OBJECT,
                           .data.bo = { .bytes = (char *)addr->bytes, .size = sizeof *addr } };
    skua_err err = check(pmix.put(PMIX_GLOBAL, address_key, &value), "PMIx_Put");
    return err ? err : check(pmix.commit(), "PMIx_Commit");
}

static skua_err get_address(int rank, skua_addr *addr)
{
    pmix_value_t value;
    skua_err err = get((pmix_rank_t)rank, address_key, PMIX_BYTE_OBJECT, &value);
    if (err)
        return err;
    if (value.data.bo.size == sizeof *addr)
        memcpy(addr, value.data.bo.bytes, sizeof *addr);
    else
        err = fail(SKUA_ERR_PROTOCOL, "the launcher has a malformed address");
    free(value.data.bo.bytes);
    return err;
}

/* Runs in libpmix's thread. */
static void on_fence(pmix_status_t status, void *context UNUSED)
{
    fence_status = status;
    eventfd_write(fence_fd, 1);
}

static skua_err enter_barrier(void)
{
    pmix_status_t status =
        pmix.fence_nb(nullptr, 0, fence_option(), fence_option() != nullptr, on_fence, nullptr);
    if (status != PMIX_OPERATION_SUCCEEDED)
        return check(status, "PMIx_Fence_nb");
    on_fence(PMIX_SUCCESS, nullptr);
    return SKUA_OK;
}

static skua_err test_barrier(void)
{
    eventfd_t ended;
    return eventfd_read(fence_fd, &ended) == 0 ? check(fence_status, "PMIx_Fence_nb") : SKUA_AGAIN;
}

const struct launcher pmix_launcher = {
    .join = join,
    .leave = leave,
    .put_address = put_address,
    .get_address = get_address,
    .enter_barrier = enter_barrier,
    .test_barrier = test_barrier,
};
