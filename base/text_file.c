#include "base/text_file.h"

#include "base/error.h"
#include "base/words.h"
#include <stdio.h>
#include <stdlib.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"

static void tidy(char *kept)
{
    for (const char *next = kept; *next; kept++) {
        if (skip_prefix(&next, "\r\n") || skip_prefix(&next, "\r"))
            *kept = '\n';
        else if (skip_prefix(&next, BYTE_ORDER_MARK) || skip_prefix(&next, NO_BREAK_SPACE))
            *kept = ' ';
        else
            *kept = *next++;
    }
    *kept = '\0';
}

static bool load(FILE *file, char *text, size_t largest)
{
    size_t size = fread(text, 1, largest + 1, file);
    if (ferror(file))
        return fail(false, "%m");
    if (size > largest)
        return fail(false, "it is larger than %zu bytes", largest);
    if (memchr(text, '\0', size))
        return fail(false, "it has NUL bytes, as UTF-16 does; save it as UTF-8 or ASCII text");
    text[size] = '\0';
    tidy(text);
    return true;
}

char *text_file_read(const char *path, size_t largest)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return fail(nullptr, "%m");
    char *text = malloc(largest + 1);
    bool loaded = text ? load(file, text, largest) : fail(false, "there is no memory for it");
    fclose(file);
    if (loaded)
        return text;
    free(text);
    return nullptr;
}
