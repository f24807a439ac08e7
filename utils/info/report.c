#include "utils/info/report.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

json_t *text(const char *bytes)
{
    json_t *string = json_string(bytes);
    char *ascii = string ? nullptr : strdup(bytes);
    for (char *c = ascii; c && *c; c++)
        if ((unsigned char)*c > SCHAR_MAX)
            *c = '?';
    if (ascii)
        string = json_string(ascii);
    free(ascii);
    return string;
}

json_t *usability(const char *problem)
{
    return json_pack("{s:b, s:o*}", "usable", !problem, "problem",
                     problem ? text(problem) : nullptr);
}

json_t *host_name(void)
{
    struct utsname system;
    return text(uname(&system) == 0 ? system.nodename : "?");
}
