/* What sysfs shows of RDMA devices, with no library loaded. */
#ifndef BASE_RDMA_DEVICES_H
#define BASE_RDMA_DEVICES_H

#include <limits.h>

/* Writes the directory of a device, and returns path. As in libibverbs, SYSFS_PATH moves /sys. */
char *rdma_device_path(const char *name, char path[PATH_MAX]);

/* name may end in a colon and a port, which is not checked. */
bool rdma_device_exists(const char *name);
/* Explains why not. */
bool rdma_any_device_exists(void);

#endif
