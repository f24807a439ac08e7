#include "utils/info/report.h"

#include <stdio.h>
#include <string.h>

enum { VALUE_COLUMN = 28 };

typedef void entry_printer(const char *name, json_t *entry);

static void print_label(int indent, const char *name)
{
    printf("%*s", indent, "");
    for (const char *c = name; *c; c++)
        putchar(*c == '_' ? ' ' : *c);
    int gap = VALUE_COLUMN - indent - (int)strlen(name);
    printf("%*s", gap > 1 ? gap : 1, "");
}

static void print_usability(int indent, const char *name, json_t *object, const char *if_usable)
{
    print_label(indent, name);
    if (is_usable(object))
        puts(if_usable);
    else
        printf("UNUSABLE: %s\n", string_at(object, "problem"));
}

static void print_transport(const char *name, json_t *transport)
{
    print_usability(2, name, transport, "usable");
    json_t *facts = json_object_get(transport, "facts");
    for (size_t i = 0; i < json_array_size(facts); i++) {
        json_t *fact = json_array_get(facts, i);
        print_label(4, string_at(fact, "name"));
        printf("%s%s\n", is_usable(fact) ? "" : "UNUSABLE: ", string_at(fact, "value"));
    }
}

static void print_adapter(const char *name, json_t *adapter)
{
    print_usability(2, name, adapter, string_at(adapter, "path"));
}

static void print_value(const char *name, json_t *value)
{
    print_label(2, name);
    if (json_is_integer(value))
        printf("%" JSON_INTEGER_FORMAT, json_integer_value(value));
    else if (json_is_string(value))
        printf("%s", json_string_value(value));
    else if (json_is_null(value))
        printf("unlimited");
    for (size_t i = 0; i < json_array_size(value); i++)
        printf("%s%s", i ? " | " : "", json_string_value(json_array_get(value, i)));
    putchar('\n');
}

static void print_setting(const char *name, json_t *setting)
{
    const char *origin = string_at(setting, "origin");
    printf("  %s=%s", name, string_at(setting, "value"));
    if (strcmp(origin, "default") != 0)
        printf("  (from %s; default: %s)", origin, string_at(setting, "default"));
    printf("\n    %s\n", string_at(setting, "help"));
}

static void print_section(const char *title, json_t *section, entry_printer *print)
{
    printf("\n%s\n", title);
    for (void *at = json_object_iter(section); at; at = json_object_iter_next(section, at))
        print(json_object_iter_key(at), json_object_iter_value(at));
}

void report_print(json_t *report)
{
    print_label(0, "Skua");
    puts(string_at(report, "version"));
    print_usability(0, "Endpoint", json_object_get(report, "endpoint"), "opens");
    print_section("Transports", json_object_get(report, "transports"), print_transport);
    print_section("Adapters", json_object_get(report, "adapters"), print_adapter);
    print_section("Locality", json_object_get(report, "locality"), print_value);
    print_section("Limits", json_object_get(report, "limits"), print_value);
    print_section("Settings", json_object_get(report, "settings"), print_setting);
}
