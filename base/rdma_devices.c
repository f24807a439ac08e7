#include "base/rdma_devices.h"

#include "base/error.h"
#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

char *rdma_device_path(const char *name, char path[PATH_MAX])
{
    const char *sysfs = secure_getenv("SYSFS_PATH");
    snprintf(path, PATH_MAX, "%s/class/infiniband/%.*s", sysfs ? sysfs : "/sys",
             (int)strcspn(name, ":"), name);
    return path;
}

bool rdma_device_exists(const char *name)
{
    char path[PATH_MAX];
    return !strchr(".:", *name) && !strchr(name, '/') &&
           access(rdma_device_path(name, path), F_OK) == 0;
}

bool rdma_any_device_exists(void)
{
    char path[PATH_MAX];
    DIR *directory = opendir(rdma_device_path("", path));
    if (!directory && errno != ENOENT)
        return fail(false, "cannot read %s: %m", path);
    bool found = false;
    for (const struct dirent *entry; directory && !found && (entry = readdir(directory));)
        found = entry->d_name[0] != '.';
    if (directory)
        closedir(directory);
    return found || fail(false, "this host has no RDMA device");
}
