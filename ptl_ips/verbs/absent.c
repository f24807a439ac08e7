/* Takes the place of this directory in a build without its headers. */
#include "ptl_ips/ptl_ips.h"

static skua_err refuse(UNUSED const struct ptl_params *params, UNUSED struct ptl **ptl)
{
    return fail(SKUA_ERR_SYSTEM,
                "not built; install libibverbs-dev and libhwloc-dev, and run make");
}

const struct ptl_ops ptl_verbs_ops = { .name = "verbs", .network = true, .open = refuse };
