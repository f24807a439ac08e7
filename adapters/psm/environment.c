/* The PSM_* and PSM2_* variables that have a meaning in Skua. */
#include "adapters/psm/shim.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* At least the originals' 16,000 and 64,000 bytes, which programs have come to rely on. */
enum { DEFAULT_THRESHOLD = 64000 };

const char *shim_getenv(const char *variable)
{
    char name[64];
    snprintf(name, sizeof name, "%s_%s", shim_api.name, variable);
    const char *value = getenv(name);
    return value && *value ? value : nullptr;
}

psm2_error_t shim_read_number(const char *variable, uint32_t *number)
{
    const char *text = shim_getenv(variable);
    if (!text)
        return PSM2_OK;
    char *end;
    unsigned long long value = strtoull(text, &end, 0);
    if (*end || value > UINT32_MAX)
        return fail(PSM2_PARAM_ERR, "%s_%s=%s is not a number from 0 to %u", shim_api.name,
                    variable, text, UINT32_MAX);
    *number = (uint32_t)value;
    return PSM2_OK;
}

enum route shim_route_of(const char *transport)
{
    if (strcmp(transport, "self") == 0)
        return ROUTE_SELF;
    return strcmp(transport, "shm") == 0 ? ROUTE_SHM : ROUTE_NETWORK;
}

/* ROUTES if the word names no device. */
static enum route route_of_device(const char *word, size_t length)
{
    static const struct {
        const char *name;
        enum route route;
    } devices[] = {
        { "self", ROUTE_SELF },   { "shm", ROUTE_SHM },     { "shmem", ROUTE_SHM },
        { "amsh", ROUTE_SHM },    { "hfi", ROUTE_NETWORK }, { "ipath", ROUTE_NETWORK },
        { "ips", ROUTE_NETWORK },
    };
    for (size_t i = 0; i < COUNT_OF(devices); i++)
        if (strlen(devices[i].name) == length && strncasecmp(word, devices[i].name, length) == 0)
            return devices[i].route;
    return ROUTES;
}

static void append_transports(enum route route, char *list, size_t size)
{
    const char *name;
    for (size_t i = 0; (name = skua_transport_at(i)); i++) {
        size_t used = strlen(list);
        if (shim_route_of(name) == route)
            snprintf(list + used, size - used, "%s%s", used ? "," : "", name);
    }
}

static psm2_error_t read_devices(char *list, size_t size, bool *no_network)
{
    static const char separators[] = ", :;";
    const char *text = shim_getenv("DEVICES");
    if (!text)
        return PSM2_OK;
    bool listed[ROUTES] = { false };
    for (const char *word = text; *(word += strspn(word, separators));) {
        size_t length = strcspn(word, separators);
        enum route route = route_of_device(word, length);
        if (route == ROUTES)
            return fail(PSM2_PARAM_ERR, "%s_DEVICES=%s: \"%.*s\" is not self, shm, hfi or ipath",
                        shim_api.name, text, (int)length, word);
        if (!listed[route])
            append_transports(route, list, size);
        listed[route] = true;
        word += length;
    }
    *no_network = !listed[ROUTE_NETWORK];
    if (!*list)
        return fail(PSM2_EP_NO_DEVICE, "%s_DEVICES=%s leaves no transport", shim_api.name, text);
    return PSM2_OK;
}

psm2_error_t shim_read_environment(struct shim_environment *environment)
{
    const char *assist = shim_getenv("KASSIST_MODE"), *stats = shim_getenv("MQ_PRINT_STATS");
    *environment = (struct shim_environment){
        .no_direct_copy = assist && strcasecmp(assist, "none") == 0,
        .print_stats = stats && strcmp(stats, "0") != 0,
        .shm_threshold = DEFAULT_THRESHOLD,
        .network_threshold = DEFAULT_THRESHOLD,
    };
    psm2_error_t error =
        read_devices(environment->devices, sizeof environment->devices, &environment->no_network);
    if (!error)
        error = shim_read_number("MQ_RNDV_SHM_THRESH", &environment->shm_threshold);
    if (!error)
        error =
            shim_read_number(shim_api.network_threshold_variable, &environment->network_threshold);
    if (!error)
        error = shim_read_number("CLOSE_TIMEOUT", &environment->close_seconds);
    return error;
}
