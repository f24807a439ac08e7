#include "mpspawn/files.h"

#include "base/error.h"
#include <stdint.h>
#include <sys/resource.h>

enum { OWN_DESCRIPTORS = 32 };

bool files_allow(int count, const char *things, int each)
{
    int needed = count * each + OWN_DESCRIPTORS;
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    if (limit.rlim_max < (rlim_t)needed)
        return fail(false, "%d %s need %d open files, but ulimit -Hn allows %ju", count, things,
                    needed, (uintmax_t)limit.rlim_max);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
    return true;
}
