/* The engine's settings, and where the value of any setting comes from. */
#include "psm/settings.h"

#include "base/cancel.h"
#include "base/nearest.h"
#include "base/text.h"
#include "psm/ptl.h"
#include "psm/site.h"
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { VALUE_SIZE = 256 };

const struct ptl_ops *settings_find_transport(const char *name)
{
    struct nearest nearest = { .typed = name };
    for (const struct ptl_ops *const *ops = ptl_transports; *ops; ops++)
        if (nearest_consider(&nearest, (*ops)->name))
            return *ops;
    return fail(nullptr, "there is no transport \"%s\"; did you mean %s?", name, nearest.best);
}

static void add_device(struct device_list *devices, const struct ptl_ops *ops)
{
    for (size_t i = 0; i < devices->count; i++)
        if (devices->ops[i] == ops)
            return;
    devices->ops[devices->count++] = ops;
}

static bool parse_devices(UNUSED const struct setting *row, char *text, void *field)
{
    struct device_list *devices = field;
    *devices = (struct device_list){};
    if (strcasecmp(text, "all") == 0) {
        for (const struct ptl_ops *const *ops = ptl_transports; *ops; ops++)
            add_device(devices, *ops);
        return true;
    }
    for (char *rest, *name = strtok_r(text, ", \t", &rest); name;
         name = strtok_r(nullptr, ", \t", &rest)) {
        const struct ptl_ops *ops = settings_find_transport(name);
        if (!ops)
            return false;
        add_device(devices, ops);
    }
    return devices->count || fail(false, "no transport is named");
}

static const char *const bulk_words[] = {
    [BULK_AUTO] = "auto", [BULK_STREAM] = "stream", [BULK_DIRECT] = "direct", nullptr
};

static const struct setting engine_table[] = {
    { .name = "SKUA_DEVICES",
      .initial = "all",
      .help = "Transports to try for each peer, in order, separated by commas; or all that "
              "skua-info lists, in that order. One that the environment names must open, or the "
              "endpoint does not. Give all ranks the same order.",
      .parse = parse_devices,
      .offset = offsetof(struct settings, devices) },
    { .name = "SKUA_BULK",
      .initial = "auto",
      .help = "How large messages travel. stream: in frames only, never by cross-memory attach, so "
              "a message moves only while its sender polls. direct: from memory to memory where "
              "that works. auto: whichever is measured to be faster.",
      .parse = setting_choice,
      .choices = bulk_words,
      .offset = offsetof(struct settings, bulk) },
    { .name = "SKUA_SPIN_USEC",
      .initial = "1000",
      .help = "Microseconds without traffic after which one of Skua's own waits goes to sleep. At "
              "most an hour.",
      .parse = setting_count,
      .max = 3600 * (SEC / USEC),
      .offset = offsetof(struct settings, spin_usec) },
    { .name = "SKUA_STATS",
      .initial = "0",
      .help = "1 writes each transport's counters to stderr when an endpoint closes.",
      .parse = setting_switch,
      .offset = offsetof(struct settings, stats) },
    { .name = "SKUA_INQUIRY",
      .initial = "1",
      .help = "0 does without the sleeping thread that answers skua-info --pending.",
      .parse = setting_switch,
      .offset = offsetof(struct settings, inquiry) },
    { .name = "SKUA_CONFIG",
      .initial = "auto",
      .help = "A settings file to read in place of the site's, or none." },
    {},
};

/* nullptr if the transport has no table, or shares that of an earlier one. */
static const struct setting *table_of(const struct ptl_ops *const *transport)
{
    for (const struct ptl_ops *const *earlier = ptl_transports; earlier < transport; earlier++)
        if ((*earlier)->settings == (*transport)->settings)
            return nullptr;
    return (*transport)->settings;
}

/* The engine's rows, then those of each transport, then nullptr. */
static const struct setting *row_at(size_t index)
{
    const struct setting *table = engine_table;
    for (const struct ptl_ops *const *next = ptl_transports;; table = table_of(next++)) {
        for (const struct setting *row = table; row && row->name; row++)
            if (!index--)
                return row;
        if (!*next)
            return nullptr;
    }
}

/* An empty variable counts as unset. */
static const char *from_environment(const char *name)
{
    const char *value = getenv(name);
    return value && value[strspn(value, " \t\r\n")] ? value : nullptr;
}

/* Warns and returns nullptr if there is none. The warning starts with place, unless that is
 * nullptr. */
static const struct setting *find_row(const char *name, const char *place)
{
    struct nearest nearest = { .typed = name };
    const struct setting *row;
    for (size_t i = 0; (row = row_at(i)); i++) {
        if (strcmp(name, row->name) == 0)
            return row;
        nearest_consider(&nearest, row->name);
    }
    log_line("%s%s%s is not a setting and has no effect; did you mean %s?", place ? place : "",
             place ? ": " : "", name, nearest.best);
    return nullptr;
}

static void warn_if_unknown(const char *assignment)
{
    char name[VALUE_SIZE];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(assignment, "="), assignment);
    find_row(name, nullptr);
}

static void warn_of_unknown_names(void)
{
    static atomic_flag warned = ATOMIC_FLAG_INIT;
    if (atomic_flag_test_and_set(&warned))
        return;
    for (char **entry = environ; entry && *entry; entry++)
        if (strncasecmp(*entry, "SKUA_", strlen("SKUA_")) == 0)
            warn_if_unknown(*entry);
}

static const char *from_opts(const struct setting *row, const skua_ep_opts *opts)
{
    const char *value = row->parse == parse_devices ? opts->devices : nullptr;
    size_t length = strlen(row->name);
    for (const char *const *entry = opts->settings; entry && *entry; entry++)
        if (strncmp(*entry, row->name, length) == 0 && (*entry)[length] == '=')
            value = *entry + length + 1;
    return value;
}

static bool parse(const struct setting *row, const char *value, void *values)
{
    char text[VALUE_SIZE];
    if (snprintf(text, sizeof text, "%s", value) >= VALUE_SIZE)
        return fail(false, "%s is longer than %d bytes", row->name, VALUE_SIZE - 1);
    return row->parse(row, trim(text), (char *)values + row->offset) ||
           fail(false, "%s=%s: %s", row->name, value, explanation());
}

/* What the settings files say. A process reads them once. */
static struct {
    struct site_value {
        struct site_value *earlier;
        const struct setting *row;
        char text[VALUE_SIZE], place[VALUE_SIZE];
    } *last;
    char problem[2 * VALUE_SIZE];
} site;

static bool note_site_value(const char *name, const char *text, const char *place)
{
    const struct setting *row = find_row(name, place);
    if (!row)
        return true;
    if (!row->parse)
        return fail(false, "%s: %s works only in the environment", place, name);
    if (*text && !parse(row, text, &(struct setting_values){}))
        return fail(false, "%s: %s", place, explanation());
    struct site_value *value = malloc(sizeof *value);
    if (!value)
        return fail(false, "%s: out of memory", place);
    value->earlier = site.last;
    value->row = row;
    site.last = value;
    snprintf(value->text, sizeof value->text, "%s", text);
    snprintf(value->place, sizeof value->place, "%s", place);
    return true;
}

static void read_site(void)
{
    const char *choice = from_environment("SKUA_CONFIG");
    int cancel = cancel_off();
    /* A set-user-ID program must not show its caller what is in any file. */
    if (!site_read(choice && secure_getenv("SKUA_CONFIG") ? choice : "auto", note_site_value))
        snprintf(site.problem, sizeof site.problem, "%s", explanation());
    cancel_restore(cancel);
}

struct choice {
    const char *value, *origin;
};

static struct choice choose(const struct setting *row, const skua_ep_opts *opts)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_site);
    const char *value = from_environment(row->name);
    if (value)
        return (struct choice){ value, "environment" };
    value = opts ? from_opts(row, opts) : nullptr;
    if (value)
        return (struct choice){ value, "program" };
    const struct site_value *filed = site.last;
    while (filed && filed->row != row)
        filed = filed->earlier;
    return filed && *filed->text ? (struct choice){ filed->text, filed->place }
                                 : (struct choice){ row->initial, "default" };
}

skua_err settings_read_table(const struct setting *table, const skua_ep_opts *opts, void *values)
{
    for (const struct setting *row = table; row && row->name; row++)
        if (row->parse && !parse(row, choose(row, opts).value, values))
            return SKUA_ERR_ARGUMENT;
    return SKUA_OK;
}

skua_err settings_read(struct settings *settings, const skua_ep_opts *opts)
{
    warn_of_unknown_names();
    for (const char *const *entry = opts->settings; entry && *entry; entry++)
        warn_if_unknown(*entry);
    *settings = (struct settings){};
    skua_err err = settings_read_table(engine_table, opts, settings);
    /* A mistake is told at once, not first on the run that opens that transport. */
    for (const struct ptl_ops *const *transport = ptl_transports; *transport && !err; transport++)
        err = settings_read_table(table_of(transport), opts, &(struct setting_values){});
    if (err)
        return err;
    const char *named = from_environment("SKUA_DEVICES");
    settings->devices.named = named && !strcasestr(named, "all");
    return *site.problem ? fail(SKUA_ERR_ARGUMENT, "%s", site.problem) : SKUA_OK;
}

bool skua_setting_at(size_t index, skua_setting *setting)
{
    const struct setting *row = row_at(index);
    if (row)
        *setting = (skua_setting){ row->name, row->initial, choose(row, nullptr).value, row->help };
    return row;
}

const char *skua_setting_origin(size_t index)
{
    const struct setting *row = row_at(index);
    return row ? choose(row, nullptr).origin : nullptr;
}
