/* The SKUA_* variables. Those of a transport are in its own table. */
#ifndef PSM_SETTINGS_H
#define PSM_SETTINGS_H

#include "base/setting.h"
#include <skua.h>

enum { MAX_TRANSPORTS = 8 };

struct device_list {
    const struct ptl_ops *ops[MAX_TRANSPORTS];
    size_t count;
    bool named; /* By SKUA_DEVICES, so each of them must open. */
};

enum bulk_way { BULK_AUTO, BULK_STREAM, BULK_DIRECT };

struct settings {
    struct device_list devices;
    unsigned bulk; /* enum bulk_way */
    uint64_t spin_usec;
    bool stats, inquiry;
};

/* Takes each value from the environment, or else from opts, a settings file or its row. */
skua_err settings_read(struct settings *settings, const skua_ep_opts *opts);
/* The same for a transport's table, which may be nullptr. values starts out zeroed. */
skua_err settings_read_table(const struct setting *table, const skua_ep_opts *opts, void *values);

/* Finds a transport by name, or explains which is nearest and returns nullptr. */
const struct ptl_ops *settings_find_transport(const char *name);

#endif
