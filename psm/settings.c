/* Each setting is one row. Parsing, checks, help and the manual's table all come from the rows. */
#include "psm/settings.h"

#include "base/cancel.h"
#include "base/nearest.h"
#include "base/rdma_devices.h"
#include "base/text.h"
#include "psm/ptl.h"
#include "psm/site.h"
#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { VALUE_SIZE = 256 };

struct row {
    const char *name, *initial, *help;
    /* Gets the value with no space around it, which it may cut up. Explains what is wrong. NULL
     * for the row that says where the others come from. */
    bool (*parse)(const struct row *row, char *text, void *field);
    size_t offset;
    uint64_t max;               /* For parse_count. */
    const char *const *choices; /* For parse_choice; NULL ends them. */
};

static bool parse_count(const struct row *row, char *text, void *field)
{
    char *end;
    errno = 0;
    uint64_t count = strtoull(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end || errno || count > row->max)
        return fail(false, "expected a whole number from 0 to %" PRIu64, row->max);
    *(uint64_t *)field = count;
    return true;
}

static bool parse_choice(const struct row *row, char *text, void *field)
{
    struct nearest nearest = { .typed = text };
    for (unsigned i = 0; row->choices[i]; i++) {
        if (nearest_consider(&nearest, row->choices[i])) {
            *(unsigned *)field = i;
            return true;
        }
    }
    return fail(false, "not a valid value; did you mean %s?", nearest.best);
}

/* Choices come in pairs, for off and on. */
static bool parse_switch(const struct row *row, char *text, void *field)
{
    bool parsed = parse_choice(row, text, field);
    *(unsigned *)field %= 2;
    return parsed;
}

const struct ptl_ops *settings_find_transport(const char *name)
{
    struct nearest nearest = { .typed = name };
    for (const struct ptl_ops *const *ops = ptl_transports; *ops; ops++)
        if (nearest_consider(&nearest, (*ops)->name))
            return *ops;
    return fail(NULL, "there is no transport \"%s\"; did you mean %s?", name, nearest.best);
}

static void add_device(struct device_list *devices, const struct ptl_ops *ops)
{
    for (size_t i = 0; i < devices->count; i++)
        if (devices->ops[i] == ops)
            return;
    devices->ops[devices->count++] = ops;
}

static bool parse_devices(UNUSED const struct row *row, char *text, void *field)
{
    struct device_list *devices = field;
    *devices = (struct device_list){ 0 };
    if (strcasecmp(text, "all") == 0) {
        for (const struct ptl_ops *const *ops = ptl_transports; *ops; ops++)
            add_device(devices, *ops);
        return true;
    }
    for (char *rest, *name = strtok_r(text, ", \t", &rest); name;
         name = strtok_r(NULL, ", \t", &rest)) {
        const struct ptl_ops *ops = settings_find_transport(name);
        if (!ops)
            return false;
        add_device(devices, ops);
    }
    return devices->count || fail(false, "no transport is named");
}

/* Reads digits up to the first other character. */
static bool read_number(char **text, unsigned long max, unsigned long *number)
{
    return isdigit((unsigned char)**text) && (*number = strtoul(*text, text, 10)) <= max;
}

static bool parse_interface(char *text, struct net_choice *net)
{
    if (net->text[0])
        return fail(false, "%s and %s are no RDMA devices, and only one interface can be named",
                    net->text, text);
    if (snprintf(net->text, sizeof net->text, "%s", text) >= (int)sizeof net->text)
        return fail(false, "too long for an interface or a subnet");
    char *prefix = text;
    strsep(&prefix, "/");
    net->subnet[10] = net->subnet[11] = 0xff;
    bool v4 = inet_pton(AF_INET, text, &net->subnet[12]) == 1;
    net->is_subnet = v4 || inet_pton(AF_INET6, text, net->subnet) == 1;
    unsigned long most = v4 ? 32 : 128, bits = most;
    if (prefix && (!net->is_subnet || !read_number(&prefix, most, &bits) || *prefix))
        return fail(false, "expected an interface such as eth0, or a subnet such as 10.1.0.0/16");
    net->prefix = (unsigned)(128 - most + bits);
    return true;
}

static bool parse_net(UNUSED const struct row *row, char *text, void *field)
{
    struct net_choice *net = field;
    if (strcasecmp(text, "auto") == 0)
        return true;
    for (char *rest, *name = strtok_r(text, ", \t", &rest); name;
         name = strtok_r(NULL, ", \t", &rest)) {
        size_t used = strlen(net->ports);
        if (rdma_device_exists(name))
            snprintf(net->ports + used, sizeof net->ports - used, "%s,", name);
        else if (!parse_interface(name, net))
            return false;
    }
    return true;
}

static bool parse_pkey(UNUSED const struct row *row, char *text, void *field)
{
    enum { PARTITION = 0x7fff };
    if (strcasecmp(text, "auto") == 0)
        return true;
    char *end;
    unsigned long pkey = strtoul(text, &end, 16);
    *(uint16_t *)field = (uint16_t)(pkey & PARTITION);
    return (isxdigit((unsigned char)*text) && !*end && pkey <= UINT16_MAX && pkey & PARTITION) ||
           fail(false, "expected auto, or a P_Key such as 0x8010");
}

static bool parse_timeout(const struct row *row, char *text, void *field)
{
    nsec_t *timeout = field;
    unsigned long seconds;
    if (strcasecmp(text, "never") == 0)
        *timeout = NEVER;
    else if (read_number(&text, row->max, &seconds) && seconds && !*text)
        *timeout = seconds * SEC;
    else
        return fail(false, "expected never, or whole seconds from 1 to %" PRIu64, row->max);
    return true;
}

static bool parse_ports(UNUSED const struct row *row, char *text, void *field)
{
    if (strcasecmp(text, "any") == 0)
        return true;
    unsigned long first = 0;
    bool valid = read_number(&text, UINT16_MAX, &first);
    unsigned long last = first;
    if (valid && *text == '-') {
        text++;
        valid = read_number(&text, UINT16_MAX, &last);
    }
    *(struct port_range *)field = (struct port_range){ (uint16_t)first, (uint16_t)last };
    return (valid && !*text && first && first <= last) ||
           fail(false, "expected any, a port, or a range such as 50000-50099");
}

static const char *const switch_words[] = { "0",  "1",     "no",   "yes", "off",
                                            "on", "false", "true", NULL };
static const char *const bulk_words[] = {
    [BULK_AUTO] = "auto", [BULK_STREAM] = "stream", [BULK_DIRECT] = "direct", NULL
};

static const struct row rows[] = {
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
      .parse = parse_choice,
      .choices = bulk_words,
      .offset = offsetof(struct settings, bulk) },
    { .name = "SKUA_NET",
      .initial = "auto",
      .help = "The network to use: an interface (eth1), an address or a subnet (10.1.0.0/16, "
              "fd00::/64), or RDMA ports (mlx5_0:1,mlx5_1), or both. With auto, the nearest "
              "RDMA ports are used, and peers try each address of this host.",
      .parse = parse_net,
      .offset = offsetof(struct settings, net) },
    { .name = "SKUA_NET_TIMEOUT",
      .initial = "60",
      .help = "Seconds of silence after which a peer on the network counts as dead, or never.",
      .parse = parse_timeout,
      .max = 1000000,
      .offset = offsetof(struct settings, net_timeout) },
    { .name = "SKUA_VERBS_PKEY",
      .initial = "auto",
      .help = "The InfiniBand partition, in hex. With auto, the first of which the port is a full "
              "member.",
      .parse = parse_pkey,
      .offset = offsetof(struct settings, pkey) },
    { .name = "SKUA_UDP_PORTS",
      .initial = "any",
      .help = "The UDP ports that endpoints may take, one each: a port, or a range such as "
              "50000-50099.",
      .parse = parse_ports,
      .offset = offsetof(struct settings, udp_ports) },
    { .name = "SKUA_UDP_BUFFER",
      .initial = "4194304",
      .help = "Bytes of socket buffer to ask for. The kernel grants up to net.core.rmem_max.",
      .parse = parse_count,
      .max = 512UL * MIB,
      .offset = offsetof(struct settings, udp_buffer) },
    { .name = "SKUA_UDP_OFFLOAD",
      .initial = "1",
      .help =
          "0 does without the kernel's UDP segmentation and receive offload, for a faulty driver.",
      .parse = parse_switch,
      .choices = switch_words,
      .offset = offsetof(struct settings, udp_offload) },
    { .name = "SKUA_RDMA_PAIRS",
      .initial = "256",
      .help = "The most connected queue pairs that an endpoint keeps to its peers, and the most "
              "that it accepts from them. Other peers' data is copied. 0 turns RDMA off.",
      .parse = parse_count,
      .max = 1000000,
      .offset = offsetof(struct settings, rdma_pairs) },
    { .name = "SKUA_SPIN_USEC",
      .initial = "1000",
      .help = "Microseconds without traffic after which one of Skua's own waits goes to sleep. At "
              "most an hour.",
      .parse = parse_count,
      .max = 3600 * (SEC / USEC),
      .offset = offsetof(struct settings, spin_usec) },
    { .name = "SKUA_STATS",
      .initial = "0",
      .help = "1 writes each transport's counters to stderr when an endpoint closes.",
      .parse = parse_switch,
      .choices = switch_words,
      .offset = offsetof(struct settings, stats) },
    { .name = "SKUA_INQUIRY",
      .initial = "1",
      .help = "0 does without the sleeping thread that answers skua-info --pending.",
      .parse = parse_switch,
      .choices = switch_words,
      .offset = offsetof(struct settings, inquiry) },
    { .name = "SKUA_CONFIG",
      .initial = "auto",
      .help = "A settings file to read in place of the site's, or none." },
};

/* An empty variable counts as unset. */
static const char *from_environment(const char *name)
{
    const char *value = getenv(name);
    return value && value[strspn(value, " \t\r\n")] ? value : NULL;
}

/* Warns and returns NULL if there is none. The warning starts with place, unless that is NULL. */
static const struct row *find_row(const char *name, const char *place)
{
    struct nearest nearest = { .typed = name };
    for (const struct row *row = rows; row < rows + COUNT_OF(rows); row++) {
        if (strcmp(name, row->name) == 0)
            return row;
        nearest_consider(&nearest, row->name);
    }
    log_line("%s%s%s is not a setting and has no effect; did you mean %s?", place ? place : "",
             place ? ": " : "", name, nearest.best);
    return NULL;
}

static void warn_if_unknown(const char *assignment)
{
    char name[VALUE_SIZE];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(assignment, "="), assignment);
    find_row(name, NULL);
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

static const char *from_opts(const struct row *row, const skua_ep_opts *opts)
{
    const char *value = row->parse == parse_devices ? opts->devices : NULL;
    size_t length = strlen(row->name);
    for (const char *const *entry = opts->settings; entry && *entry; entry++)
        if (strncmp(*entry, row->name, length) == 0 && (*entry)[length] == '=')
            value = *entry + length + 1;
    return value;
}

static bool parse(const struct row *row, const char *value, struct settings *settings)
{
    char text[VALUE_SIZE];
    if (snprintf(text, sizeof text, "%s", value) >= VALUE_SIZE)
        return fail(false, "%s is longer than %d bytes", row->name, VALUE_SIZE - 1);
    return row->parse(row, trim(text), (char *)settings + row->offset) ||
           fail(false, "%s=%s: %s", row->name, value, explanation());
}

/* What the settings files say. A process reads them once. */
static struct {
    struct site_value {
        char text[VALUE_SIZE], place[VALUE_SIZE];
    } of_row[COUNT_OF(rows)];
    char problem[2 * VALUE_SIZE];
} site;

static bool note_site_value(const char *name, const char *text, const char *place)
{
    const struct row *row = find_row(name, place);
    if (!row)
        return true;
    if (!row->parse)
        return fail(false, "%s: %s works only in the environment", place, name);
    if (*text && !parse(row, text, &(struct settings){ 0 }))
        return fail(false, "%s: %s", place, explanation());
    struct site_value *value = &site.of_row[row - rows];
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

static struct choice choose(const struct row *row, const skua_ep_opts *opts)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_site);
    const struct site_value *filed = &site.of_row[row - rows];
    const char *value = from_environment(row->name);
    if (value)
        return (struct choice){ value, "environment" };
    value = opts ? from_opts(row, opts) : NULL;
    if (value)
        return (struct choice){ value, "program" };
    return *filed->text ? (struct choice){ filed->text, filed->place }
                        : (struct choice){ row->initial, "default" };
}

skua_err settings_read(struct settings *settings, const skua_ep_opts *opts)
{
    warn_of_unknown_names();
    for (const char *const *entry = opts->settings; entry && *entry; entry++)
        warn_if_unknown(*entry);
    *settings = (struct settings){ 0 };
    for (const struct row *row = rows; row < rows + COUNT_OF(rows); row++)
        if (row->parse && !parse(row, choose(row, opts).value, settings))
            return SKUA_ERR_ARGUMENT;
    const char *named = from_environment("SKUA_DEVICES");
    settings->devices.named = named && !strcasestr(named, "all");
    return *site.problem ? fail(SKUA_ERR_ARGUMENT, "%s", site.problem) : SKUA_OK;
}

bool skua_setting_at(size_t index, skua_setting *setting)
{
    if (index >= COUNT_OF(rows))
        return false;
    const struct row *row = &rows[index];
    *setting = (skua_setting){ row->name, row->initial, choose(row, NULL).value, row->help };
    return true;
}

const char *skua_setting_origin(size_t index)
{
    return index < COUNT_OF(rows) ? choose(&rows[index], NULL).origin : NULL;
}
