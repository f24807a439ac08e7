/* The SKUA_* variables. */
#ifndef PSM_SETTINGS_H
#define PSM_SETTINGS_H

#include <skua.h>

enum { MAX_TRANSPORTS = 8 };

struct device_list {
    const struct ptl_ops *ops[MAX_TRANSPORTS];
    size_t count;
};

enum bulk_way { BULK_AUTO, BULK_STREAM, BULK_DIRECT };

struct settings {
    struct device_list devices;
    unsigned bulk; /* enum bulk_way */
    uint64_t spin_usec;
    unsigned stats;
};

/* Reads the environment. devices, unless NULL, stands in for the initial SKUA_DEVICES. */
skua_err settings_read(struct settings *settings, const char *devices);

skua_err settings_parse_devices(const char *name, const char *text, struct device_list *devices);

#endif
