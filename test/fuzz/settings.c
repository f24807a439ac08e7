/* Fuzzes the settings, from the environment, options and files, and the variables of PSM. What is
 * accepted must be in range, and what is refused must be named. */
#include "psm/settings.h"
#include "adapters/psm/shim.h"
#include "psm/site.h"
#include "ptl_ips/settings.h"
#include "test/fuzz/fuzz.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MOST_ENTRIES = 4 };

const struct shim_api shim_api = { .name = "PSM2",
                                   .network_threshold_variable = "MQ_RNDV_HFI_THRESH" };

static const char *names[64] = {
    "", "PSM2_DEVICES", "PSM2_KASSIST_MODE", "PSM2_CLOSE_TIMEOUT", "PSM2_MQ_RNDV_SHM_THRESH",
};
static size_t name_count;
static int file;
static char path[32];

/* The empty name leaves all of the entry to the script. */
static char *take_entry(void)
{
    const char *name = names[take_below(name_count)];
    char *value = take_text(), *entry;
    require(asprintf(&entry, "%s%s%s", name, *name ? "=" : "", value) >= 0);
    free(value);
    return entry;
}

static void check_settings(const skua_ep_opts *opts)
{
    struct settings settings;
    skua_err err = settings_read(&settings, opts);
    if (err) {
        require(err == SKUA_ERR_ARGUMENT && strstr(skua_last_error(), "SKUA_"));
        return;
    }
    require(settings.devices.count && settings.devices.count <= MAX_TRANSPORTS);
    require(settings.bulk <= BULK_DIRECT && settings.spin_usec < NEVER / USEC);
    struct ips_settings ips = {};
    require(!settings_read_table(ips_setting_table, opts, &ips));
    require(ips.net.prefix <= 128 && memchr(ips.net.text, 0, sizeof ips.net.text));
    require(ips.udp_ports.first <= ips.udp_ports.last);
    require(ips.udp_buffer <= INT32_MAX && ips.net_timeout >= SEC);
}

static void check_psm(void)
{
    struct shim_environment environment;
    if (shim_read_environment(&environment))
        require(strncmp(skua_last_error(), "PSM2_", strlen("PSM2_")) == 0);
    else
        check_settings(
            &(skua_ep_opts){ .devices = *environment.devices ? environment.devices : 0 });
}

static bool check_line(const char *name, const char *value, const char *place)
{
    require(*name && !strpbrk(name, "=#\r\n") && !strpbrk(value, "#\r\n") && strstr(place, path));
    return strcmp(value, "bad") != 0 || fail(false, "%s", place);
}

static void check_file(void)
{
    size_t size = script_left();
    char *bytes = allocate(size);
    take_bytes(bytes, size);
    require(ftruncate(file, 0) == 0 && pwrite(file, bytes, size, 0) == (ssize_t)size);
    free(bytes);
    require(site_read(path, check_line) || strstr(skua_last_error(), path));
}

void fuzz_prepare(void)
{
    file = memfd_create("settings", 0);
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    while (names[name_count])
        name_count++;
    skua_setting setting;
    for (size_t i = 0; skua_setting_at(i, &setting); i++)
        names[name_count++] = setting.name;
}

static void check_entries(void)
{
    char *variables[MOST_ENTRIES + 1] = {}, *options[MOST_ENTRIES + 1] = {};
    for (size_t i = 0, in_environment = 0; i < MOST_ENTRIES && script_left(); i++) {
        if (take_byte() % 2)
            variables[in_environment++] = take_entry();
        else
            options[i - in_environment] = take_entry();
    }
    char **own = environ;
    environ = variables;
    check_settings(&(skua_ep_opts){ .settings = (const char *const *)options });
    check_psm();
    environ = own;
    for (size_t i = 0; i < MOST_ENTRIES; i++) {
        free(variables[i]);
        free(options[i]);
    }
}

void fuzz_run(void)
{
    (take_byte() % 2 ? check_file : check_entries)();
}
