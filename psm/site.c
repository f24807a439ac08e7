#include "psm/site.h"

#include "base/error.h"
#include "base/text.h"
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define SYSTEM_FILE "/etc/skua.conf"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum { MAX_FILE = 64 * KIB };

static char *skip(char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : text;
}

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
    line = trim(skip(strsep(&line, "#"), BYTE_ORDER_MARK));
    if (!*line)
        return true;
    char *name = trim(strsep(&line, "=")), *word = skip(name, "export");
    if (isblank((unsigned char)*word))
        name = trim(word);
    if (!line || !*name)
        return fail(false, "%s: expected NAME=VALUE, or a comment that starts with #", place);
    return visit(name, unquote(trim(line)), place);
}

static bool read_lines(char *text, const char *path, site_visitor *visit)
{
    bool valid = true;
    for (unsigned number = 1; valid && *text; number++) {
        char *line = text, *end = text + strcspn(text, "\r\n"), place[PATH_MAX];
        text = *end == '\r' ? skip(end + 1, "\n") : skip(end, "\n");
        *end = '\0';
        snprintf(place, sizeof place, "%s:%u", path, number);
        valid = read_line(line, place, visit);
    }
    return valid;
}

/* text has room for MAX_FILE + 1 bytes. */
static bool load(FILE *file, const char *path, char *text)
{
    size_t size = fread(text, 1, MAX_FILE + 1, file);
    if (ferror(file))
        return fail(false, "cannot read %s: %m", path);
    if (memchr(text, '\0', size))
        return fail(false, "%s is not plain text; save it as ASCII or UTF-8", path);
    if (size > MAX_FILE)
        return fail(false, "%s is longer than %d bytes", path, MAX_FILE);
    text[size] = '\0';
    return true;
}

static bool read_file(const char *path, bool optional, site_visitor *visit)
{
    if (optional && access(path, F_OK) != 0)
        return true;
    FILE *file = fopen(path, "re");
    if (!file)
        return fail(false, "cannot read the settings file %s: %m", path);
    char *text = malloc(MAX_FILE + 1);
    bool valid = text ? load(file, path, text) && read_lines(text, path, visit)
                      : fail(false, "no memory to read %s", path);
    free(text);
    fclose(file);
    return valid;
}

/* Each library that holds the engine lies somewhere under PREFIX/lib. */
static bool find_file_in_prefix(char path[PATH_MAX])
{
    static const char anchor;
    Dl_info library;
    if (!dladdr(&anchor, &library) || !realpath(library.dli_fname, path))
        return false;
    char *lib = NULL;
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
