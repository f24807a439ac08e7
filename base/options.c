#include "base/options.h"

#include "base/error.h"
#include <string.h>

bool read_options(void *opts, size_t size, const void *given, const char *name)
{
    if (!given)
        return true;
    size_t given_size = *(const size_t *)given;
    if (given_size < sizeof given_size)
        return fail(false, "set %s.size to the size of the struct", name);
    for (size_t i = size; i < given_size; i++)
        if (((const char *)given)[i])
            return fail(false, "an option is set that this version of Skua lacks");
    memcpy(opts, given, min_size(given_size, size));
    return true;
}
