/* Starting and ending the use of the library. */
#include "adapters/psm/shim.h"

#include <unistd.h>

/* Held while the last user cleans up, so that a new first user waits for that. It is recursive
 * because a handler that runs meanwhile may exit, and so come here again through a destructor. */
static pthread_mutex_t users_lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static atomic_int users;

psm2_error_t psm2_init(int *major, int *minor)
{
    if (!major || !minor)
        return shim_fail(nullptr, PSM2_PARAM_ERR, "init needs the caller's version");
    if (*major < 1 || *major > shim_api.major)
        return shim_fail(nullptr, PSM2_INIT_BAD_API_VERSION, "version %d.%d is wanted, not %d.%d",
                         *major, *minor, shim_api.major, shim_api.minor);
    uint32_t mask = shim_debug_mask;
    psm2_error_t error = shim_read_number("TRACEMASK", &mask);
    if (error)
        return shim_raise(nullptr, error);
    shim_debug_mask = mask;

    pthread_mutex_lock(&users_lock);
    bool first = users++ == 0;
    pthread_mutex_unlock(&users_lock);
    if (first && shim_getenv("IDENTIFY"))
        log_line("%s %d.%d is provided by Skua " SKUA_VERSION, shim_api.name, shim_api.major,
                 shim_api.minor);
    *major = shim_api.major;
    *minor = shim_api.minor;
    return PSM2_OK;
}

psm2_error_t psm2_finalize(void)
{
    pthread_mutex_lock(&users_lock);
    bool started = users > 0;
    if (started && --users == 0) {
        shim_close_all();
        shim_free_hostnames();
    }
    pthread_mutex_unlock(&users_lock);
    return started ? PSM2_OK
                   : shim_fail(nullptr, PSM2_INIT_NOT_INIT, "finalize has no init to undo");
}

psm2_error_t shim_check_started(void)
{
    return users ? PSM2_OK : shim_fail(nullptr, PSM2_INIT_NOT_INIT, "init has not been called");
}

void psm2_uuid_generate(psm2_uuid_t uuid)
{
    int before = cancel_off();
    bool failed = getentropy(uuid, sizeof(psm2_uuid_t)) != 0;
    cancel_restore(before);
    if (failed)
        shim_fail(nullptr, PSM2_EP_NO_RESOURCES, "cannot make a job key: %m");
}
