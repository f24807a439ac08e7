#include "utils/subnet/tool.h"

#include <arpa/inet.h>
#include <err.h>
#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

enum { NAME_WIDTH = 32, TEXT_SIZE = 2048 };

/* JSON is written a record at a time, so that a long table takes no more memory than itself. */
static struct {
    bool json, list;
    size_t count;
    json_t *record;
} state;

json_t *json_guid(uint64_t guid)
{
    return json_sprintf("0x%016" PRIx64, guid);
}

json_t *json_description(const char *bytes)
{
    char text[SKUA_SUBNET_SMP_SIZE + 1];
    snprintf(text, sizeof text, "%.*s", SKUA_SUBNET_SMP_SIZE, bytes);
    json_t *utf8 = json_string(text);
    for (unsigned char *at = (unsigned char *)text; *at; at++) {
        if (at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0) /* The second range of controls. */
            at[0] = at[1] = '?';
        if (*at < ' ' || *at == 0x7f || (*at > 0x7f && !utf8))
            *at = '?';
    }
    json_decref(utf8);
    return json_string(text);
}

void print_json(json_t *value)
{
    if (json_dumpf(value, stdout, JSON_INDENT(2)))
        err(EXIT_FAILURE, "cannot write the output");
    json_decref(value);
}

void report_begin(const struct arguments *arguments, enum report_shape shape)
{
    state.json = arguments->json;
    state.list = shape == REPORT_LIST;
    if (!state.list)
        report_record();
    else if (state.json)
        putchar('[');
}

void report_record(void)
{
    if (state.record)
        print_json(state.record);
    if (state.count++)
        printf(state.json ? ", " : "\n");
    state.record = state.json ? json_object() : nullptr;
}

void report_end(void)
{
    if (state.record)
        print_json(state.record);
    if (state.json)
        puts(state.list ? "]" : "");
}

void report_json(const char *name, json_t *value)
{
    if (json_object_set_new(state.record, name, value))
        errx(EXIT_FAILURE, "out of memory");
}

void report(const char *name, json_t *value, const char *format, ...)
{
    if (state.json) {
        report_json(name, value);
        return;
    }
    json_decref(value);
    for (int column = printf("%s:", name); column > 0 && column <= NAME_WIDTH; column++)
        putchar('.');
    va_list args;
    va_start(args, format);
    vprintf(format, args);
    va_end(args);
    putchar('\n');
}

void report_number(const char *name, uint32_t value)
{
    report(name, json_integer(value), "%u", value);
}

void report_hex(const char *name, uint32_t value)
{
    report(name, json_integer(value), "0x%04x", value);
}

void report_guid(const char *name, uint64_t guid)
{
    report(name, json_guid(guid), "0x%016" PRIx64, guid);
}

void report_gid(const char *name, skua_subnet_gid gid)
{
    uint64_t halves[] = { htobe64(gid.prefix), htobe64(gid.guid) };
    char text[INET6_ADDRSTRLEN];
    inet_ntop(AF_INET6, halves, text, sizeof text);
    report(name, json_string(text), "%s", text);
}

void report_description(const char *bytes)
{
    json_t *text = json_description(bytes);
    report("NodeDescription", json_incref(text), "%s", json_string_value(text));
    json_decref(text);
}

static void report_field(const uint8_t *attribute, enum MAD_FIELDS field)
{
    /* libibmad tells a field's width only by how much of this it overwrites. */
    uint64_t value[2] = {}, probe[2] = { UINT64_MAX, UINT64_MAX };
    mad_decode_field((uint8_t *)attribute, field, value);
    mad_decode_field((uint8_t *)attribute, field, probe);
    const char *name = mad_field_name(field);
    char text[TEXT_SIZE];
    uint32_t word;
    memcpy(&word, value, sizeof word);

    if (value[1] == probe[1])
        report_gid(name, (skua_subnet_gid){ be64toh(value[0]), be64toh(value[1]) });
    else if (value[0] == probe[0])
        report_guid(name, value[0]);
    else if (state.json)
        report_number(name, word);
    else
        report(name, nullptr, "%s", mad_dump_val(field, text, sizeof text, value));
}

void report_fields(const uint8_t *attribute, enum MAD_FIELDS first, enum MAD_FIELDS end)
{
    for (enum MAD_FIELDS field = first; field < end; field++)
        if (field != IB_PORT_MKEY_F && field != IB_SMINFO_KEY_F) /* Secrets. */
            report_field(attribute, field);
}

void report_port_info(const uint8_t *info)
{
    report_fields(info, IB_PORT_FIRST_F, IB_PORT_LAST_F);
    report_fields(info, IB_PORT_CAPMASK2_F, IB_PORT_LINK_SPEED_EXT_LAST_F);
}
