#include "psm/site.h"

#include "base/error.h"
#include "base/text.h"
#include "base/text_file.h"
#include "base/words.h"
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define SYSTEM_FILE "/etc/skua.conf"

enum { MAX_FILE = 64 * KIB };

static char *unquote(char *value)
{
    size_t length = strlen(value);
    if (length < 2 || !strchr("\"'", value[0]) || value[length - 1] != value[0])
        return value;
    value[length - 1] = '\0';
    return trim(value + 1);
}

/* What a shell would take for an assignment will do, and so will spaces around the sign. */
static bool read_line(char *line, const char *place, site_visitor *visit)
{
    line = trim(strsep(&line, "#"));
    if (!*line)
        return true;
    char *name = trim(strsep(&line, "="));
    if (starts_with(name, "export ") || starts_with(name, "export\t"))
        name = trim(name + strlen("export"));
    if (!line || !*name)
        return fail(false, "%s: expected NAME=VALUE, or a comment that starts with #", place);
    return visit(name, unquote(trim(line)), place);
}

static bool read_file(const char *path, bool optional, site_visitor *visit)
{
    if (optional && access(path, F_OK) != 0)
        return true;
    char *text = text_file_read(path, MAX_FILE), *rest = text, place[PATH_MAX];
    bool valid = text || fail(false, "cannot read the settings file %s: %s", path, explanation());
    for (unsigned number = 1; valid && rest; number++) {
        snprintf(place, sizeof place, "%s:%u", path, number);
        valid = read_line(strsep(&rest, "\n"), place, visit);
    }
    free(text);
    return valid;
}

/* Each library that holds the engine lies somewhere under PREFIX/lib. */
static bool find_file_in_prefix(char path[PATH_MAX])
{
    static const char anchor;
    Dl_info library;
    if (!dladdr(&anchor, &library) || !realpath(library.dli_fname, path))
        return false;
    char *lib = nullptr;
    for (char *at = path; (at = strstr(at, "/lib/")); at++)
        lib = at;
    if (!lib || (size_t)(lib - path) + sizeof SYSTEM_FILE > PATH_MAX)
        return false;
    memcpy(lib, SYSTEM_FILE, sizeof SYSTEM_FILE);
    return true;
}

bool site_read(const char *choice, site_visitor *visit)
{
    if (strcasecmp(choice, "none") == 0)
        return true;
    if (strcasecmp(choice, "auto") != 0)
        return read_file(choice, false, visit);
    char path[PATH_MAX];
    return (!find_file_in_prefix(path) || read_file(path, true, visit)) &&
           read_file(SYSTEM_FILE, true, visit);
}
