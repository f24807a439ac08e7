#include "base/options.h"

#include "base/error.h"
#include <string.h>

skua_err read_options(void *opts, size_t size, const void *given, const char *name)
{
    if (!given)
        return SKUA_OK;
    size_t given_size = *(const size_t *)given;
    if (given_size < sizeof given_size)
        return fail(SKUA_ERR_ARGUMENT, "set %s.size to the size of the struct", name);
    for (size_t i = size; i < given_size; i++)
        if (((const char *)given)[i])
            return fail(SKUA_ERR_ARGUMENT, "an option is set that Skua " SKUA_VERSION " lacks");
    memcpy(opts, given, min_size(given_size, size));
    return SKUA_OK;
}
