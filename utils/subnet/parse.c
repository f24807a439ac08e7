/* Numbers and addresses, in the forms that the standard tools print. */
#include "utils/subnet/tool.h"

#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>

enum { GUID_DIGITS = 16, LID_DIGITS = 4, SHORTEST_BARE_GUID = 6 };

/* The number of digits, if text has nothing else. */
static size_t count_digits(const char *text, bool hex)
{
    size_t count = strspn(text, hex ? "0123456789abcdefABCDEF" : "0123456789");
    return text[count] ? 0 : count;
}

static const char *after_0x(const char *text)
{
    return strncasecmp(text, "0x", 2) ? text : text + 2;
}

uint64_t parse_number(const char *what, const char *text, uint64_t least, uint64_t most)
{
    const char *digits = after_0x(text);
    bool hex = digits != text;
    errno = 0;
    uint64_t value = strtoull(digits, nullptr, hex ? 16 : 10);
    if (!count_digits(digits, hex) || errno || value < least || value > most)
        errx(EXIT_USAGE, "'%s' is not a valid %s (%" PRIu64 " to %" PRIu64 ")", text, what, least,
             most);
    return value;
}

uint16_t parse_lid(const char *text)
{
    return (uint16_t)parse_number("LID", text, 1, IB_MAX_UCAST_LID);
}

static bool read_gid(const char *text, skua_subnet_gid *gid)
{
    uint64_t halves[2];
    if (inet_pton(AF_INET6, text, halves) != 1)
        return false;
    *gid = (skua_subnet_gid){ be64toh(halves[0]), be64toh(halves[1]) };
    return true;
}

/* Four groups, as in sysfs and ibv_devinfo. */
static bool read_grouped_guid(const char *text, skua_subnet_gid *gid)
{
    char whole[INET6_ADDRSTRLEN];
    return snprintf(whole, sizeof whole, "0:0:0:0:%s", text) < (int)sizeof whole &&
           read_gid(whole, gid);
}

/* One run of digits: a GUID, or a GID as two GUIDs' worth. */
static bool read_digits(const char *digits, skua_subnet_gid *gid)
{
    size_t count = count_digits(digits, true);
    if (!count || (count > GUID_DIGITS && count != 2 * (size_t)GUID_DIGITS))
        return false;
    char prefix[GUID_DIGITS + 1] = "";
    if (count > GUID_DIGITS)
        memcpy(prefix, digits, GUID_DIGITS);
    *gid = (skua_subnet_gid){ strtoull(prefix, nullptr, 16),
                              strtoull(digits + strlen(prefix), nullptr, 16) };
    return true;
}

void parse_address(const char *text, skua_subnet_path_query *address)
{
    const char *digits = after_0x(text);
    bool hex = digits != text;
    size_t count = count_digits(digits, hex);
    if (count && count <= (hex ? LID_DIGITS : SHORTEST_BARE_GUID - 1)) {
        address->dlid = parse_lid(text);
        return;
    }
    bool valid =
        read_gid(text, &address->dgid) || read_grouped_guid(text, &address->dgid) ||
        ((hex || strlen(text) >= SHORTEST_BARE_GUID) && read_digits(digits, &address->dgid));
    if (!valid || !address->dgid.guid)
        errx(EXIT_USAGE, "'%s' is not a LID, GUID or GID", text);
}

void parse_bytes(const char *text, uint8_t *bytes, size_t size)
{
    if (count_digits(text, true) != 2 * size)
        errx(EXIT_USAGE, "the attribute takes exactly %zu hex digits", 2 * size);
    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)strtoul((char[]){ text[2 * i], text[2 * i + 1], 0 }, nullptr, 16);
}
