/* Directed routes. */
#include "subnet/mad.h"

#include <ctype.h>
#include <stdio.h>

skua_subnet_err skua_subnet_route_extend(skua_subnet_route *route, unsigned port)
{
    if (route->hops >= SKUA_SUBNET_MAX_HOPS)
        return fail(SKUA_SUBNET_ERR_ARGUMENT, "a directed route has at most %d hops",
                    SKUA_SUBNET_MAX_HOPS);
    if (port < 1 || port > LAST_PORT)
        return fail(SKUA_SUBNET_ERR_ARGUMENT, "a hop leaves by a port from 1 to %d", LAST_PORT);
    route->ports[++route->hops] = (uint8_t)port;
    return SKUA_SUBNET_OK;
}

skua_subnet_err skua_subnet_route_parse(skua_subnet_route *route, const char *text)
{
    skua_subnet_route parsed = { .hops = 0 };
    char *rest = (char *)text + (text[0] == '0');
    while (rest > text && rest[0] == ',' && isdigit((unsigned char)rest[1])) {
        size_t port = min_size(strtoul(rest + 1, &rest, 10), LAST_PORT + 1);
        skua_subnet_err err = skua_subnet_route_extend(&parsed, (unsigned)port);
        if (err)
            return err;
    }
    if (rest == text || rest[0])
        return fail(SKUA_SUBNET_ERR_ARGUMENT, "'%.40s' is not a directed route such as 0,1,5",
                    text);
    *route = parsed;
    return SKUA_SUBNET_OK;
}

const char *skua_subnet_route_format(const skua_subnet_route *route,
                                     char text[SKUA_SUBNET_ROUTE_TEXT_SIZE])
{
    char *end = text + sprintf(text, "0");
    for (size_t hop = 1; hop <= min_size(route->hops, SKUA_SUBNET_MAX_HOPS); hop++)
        end += sprintf(end, ",%u", route->ports[hop]);
    return text;
}
