#include "mpspawn/hosts.h"

#include "base/compiler.h"
#include "base/error.h"
#include "base/text_file.h"
#include "base/words.h"
#include <arpa/inet.h>
#include <ctype.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

#define BLANKS " \t\r\n\f\v"

enum { LARGEST_FILE = MIB, UNSET = -1 };

/* ---- One entry: [USER@]NAME[:SLOTS] [KEY=VALUE...] ---- */

static bool set_number(int *field, const char *what, const char *text, int least, int most)
{
    if (*field != UNSET)
        return fail(false, "%s is given twice", what);
    return read_int(text, least, most, field) ||
           fail(false, "%s must be a number from %d to %d, not '%s'", what, least, most, text);
}

/* ssh would take a leading dash for an option, and may hand a name to a shell. */
static bool set_name(char *field, size_t size, const char *what, const char *text)
{
    bool valid = *text && *text != '-' && strlen(text) < size;
    for (const char *next = text; valid && *next; next++)
        valid = isalnum((unsigned char)*next) || strchr("-._:%@", *next);
    if (!valid)
        return fail(false, "'%.80s' is not a %s name", text, what);
    memcpy(field, text, strlen(text) + 1);
    return true;
}

static bool is_ipv6(const char *text)
{
    char address[INET6_ADDRSTRLEN + 1];
    snprintf(address, sizeof address, "%.*s", (int)strcspn(text, "%"), text);
    return inet_pton(AF_INET6, address, &(struct in6_addr){}) == 1;
}

/* Cuts ":SLOTS" off the name and returns it, or nullptr. An IPv6 address needs brackets for it. */
static char *cut_slots(char **name)
{
    char *bracket = strchr(*name, ']');
    if (**name == '[' && bracket && (bracket[1] == ':' || !bracket[1])) {
        ++*name;
        *bracket = '\0';
        return bracket[1] ? bracket + 2 : nullptr;
    }
    char *slots = is_ipv6(*name) ? nullptr : *name;
    strsep(&slots, ":");
    return slots;
}

static bool parse_name(struct host *host, char *name)
{
    char *at = strrchr(name, '@');
    if (at) {
        *at = '\0';
        if (!set_name(host->user, sizeof host->user, "user", name))
            return false;
        name = at + 1;
    }
    const char *slots = cut_slots(&name);
    /* The resolver would take a bare number for an address. */
    if (*name && !name[strspn(name, "0123456789")])
        return fail(false, "'%s' is not a host name; slots are written as HOST:%s", name, name);
    return set_name(host->name, sizeof host->name, "host", name) &&
           (!slots || set_number(&host->slots, "slots", slots, 0, MAX_RANKS));
}

static bool is_one_of(const char *word, const char *const *words)
{
    while (*words && strcasecmp(word, *words) != 0)
        words++;
    return *words;
}

#define IS_ONE_OF(word, ...) is_one_of(word, (const char *const[]){ __VA_ARGS__, nullptr })

static bool parse_field(struct host *host, char *value)
{
    char *key = strsep(&value, "=");
    if (!value)
        return fail(false, "'%s' follows %s; write HOST slots=N or HOST:N, one host on a line", key,
                    host->name);
    for (char *dash = key; (dash = strchr(dash, '-'));)
        *dash = '_';
    if (IS_ONE_OF(key, "slots", "cpu", "count"))
        return set_number(&host->slots, "slots", value, 0, MAX_RANKS);
    if (IS_ONE_OF(key, "max_slots", "slots_max", "max_cpu", "cpu_max", "max_count", "count_max"))
        return set_number(&host->max_slots, "max_slots", value, 0, MAX_RANKS);
    if (IS_ONE_OF(key, "port"))
        return set_number(&host->port, "port", value, 1, UINT16_MAX);
    if (IS_ONE_OF(key, "user", "username", "user_name"))
        return set_name(host->user, sizeof host->user, "user", value);
    /* What other launchers must be told, and we find out. */
    return IS_ONE_OF(key, "ifhn", "boards", "sockets", "sockets_per_board", "cores",
                     "cores_per_socket") ||
           fail(false, "'%s' is none of slots, max_slots, user and port", key);
}

/* ---- The list ---- */

static bool is_own_name(const char *name)
{
    struct utsname own;
    uname(&own);
    if (IS_ONE_OF(name, "localhost", "127.0.0.1", "::1", own.nodename))
        return true;
    own.nodename[strcspn(own.nodename, ".")] = '\0';
    return strcasecmp(name, own.nodename) == 0;
}

static bool is_same(const struct host *a, const struct host *b)
{
    return (a->local && b->local) || (strcasecmp(a->name, b->name) == 0 &&
                                      strcmp(a->user, b->user) == 0 && a->port == b->port);
}

static int sum_of_slots(int a, int b)
{
    /* One more than a job may have, so that the excess is still noticed. */
    return a + b > MAX_RANKS ? MAX_RANKS + 1 : a + b;
}

static bool add(struct hosts *hosts, const struct host *host)
{
    for (struct host *known = hosts->list; known < hosts->list + hosts->count; known++) {
        if (is_same(known, host)) {
            known->slots = sum_of_slots(known->slots, host->slots);
            known->max_slots = sum_of_slots(known->max_slots, host->max_slots);
            return true;
        }
    }
    if (hosts->count == MAX_HOSTS)
        return fail(false, "there are more than %d hosts", MAX_HOSTS);
    hosts->list[hosts->count++] = *host;
    return true;
}

static bool add_entry(struct hosts *hosts, char *entry)
{
    struct host host = { .port = UNSET, .slots = UNSET, .max_slots = UNSET };
    char *rest, *word = strtok_r(entry, BLANKS, &rest);
    if (!word)
        return true;
    if (!parse_name(&host, word))
        return false;
    while ((word = strtok_r(nullptr, BLANKS, &rest)))
        if (!parse_field(&host, word))
            return false;
    if (host.slots == UNSET)
        host.slots = host.max_slots == UNSET ? 1 : host.max_slots;
    /* No slots is how people keep ranks off a host. */
    if (host.max_slots == UNSET)
        host.max_slots = host.slots ? MAX_RANKS + 1 : 0;
    if (host.port == UNSET)
        host.port = 0;
    host.local = !host.port && !*host.user && is_own_name(host.name);
    return add(hosts, &host);
}

/* Makes "slots=4" of "slots = 4", and "a:4" of "a : 4". */
static void close_gaps(char *line)
{
    char *kept = line;
    for (const char *next = line; *next;) {
        size_t gap = strspn(next, BLANKS);
        bool joins = (kept > line && strchr("=:", kept[-1])) || strchr("=:", next[gap]);
        if (!gap || !joins)
            *kept++ = *next;
        next += gap ? gap : 1;
    }
    *kept = '\0';
}

bool hosts_add_line(struct hosts *hosts, char *line)
{
    close_gaps(line);
    while (line)
        if (!add_entry(hosts, strsep(&line, ",\n")))
            return false;
    return true;
}

void hosts_add_own(struct hosts *hosts)
{
    struct utsname own;
    uname(&own);
    struct host host = { .slots = 1, .max_slots = MAX_RANKS, .local = true };
    snprintf(host.name, sizeof host.name, "%s", own.nodename);
    add(hosts, &host);
}

/* ---- Files ---- */

/* Line ends stay, so that lines keep their numbers. */
static bool blank_comments(char *text)
{
    while (*text) {
        char *end = *text == '#' || starts_with(text, "//") ? strchrnul(text, '\n') : text;
        if (starts_with(text, "/*")) {
            end = strstr(text + 2, "*/");
            if (!end)
                return fail(false, "a /* comment is not closed");
            end += 2;
        }
        if (end == text)
            text++;
        for (; text < end; text++)
            if (*text != '\n')
                *text = ' ';
    }
    return true;
}

bool hosts_add_text(struct hosts *hosts, char *text)
{
    if (!blank_comments(text))
        return false;
    for (int number = 1; text; number++)
        if (!hosts_add_line(hosts, strsep(&text, "\n")))
            return fail(false, "line %d: %s", number, explanation());
    return true;
}

bool hosts_add_file(struct hosts *hosts, const char *path)
{
    char *text = text_file_read(path, LARGEST_FILE);
    bool added = text && hosts_add_text(hosts, text);
    free(text);
    return added;
}
