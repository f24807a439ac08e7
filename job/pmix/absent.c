/* Stands in for client.c in a build without PMIx's headers. */
#include "base/error.h"
#include "job/launcher.h"

static skua_err refuse(struct membership *membership UNUSED)
{
    return fail(SKUA_ERR_ARGUMENT, "this launcher speaks PMIx, but Skua was built without it; "
                                   "install libpmix-dev and build again, or use mpspawn");
}

const struct launcher pmix_launcher = { .join = refuse };
