/* Reading words that a person or a launcher wrote. */
#ifndef BASE_WORDS_H
#define BASE_WORDS_H

#include <stdlib.h>
#include <string.h>

static inline bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* Steps over prefix, if the text starts with it. */
static inline bool skip_prefix(const char **text, const char *prefix)
{
    if (!starts_with(*text, prefix))
        return false;
    *text += strlen(prefix);
    return true;
}

/* Whether all of text is a decimal number from least to most. text may be nullptr. */
static inline bool read_int(const char *text, int least, int most, int *number)
{
    if (!text)
        return false;
    char *end;
    long long value = strtoll(text, &end, 10);
    if (end == text || *end || value < least || value > most)
        return false;
    *number = (int)value;
    return true;
}

#endif
