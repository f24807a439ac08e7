#ifndef BASE_TEXT_H
#define BASE_TEXT_H

#include <ctype.h>
#include <string.h>

/* Cuts the space off both ends. */
static inline char *trim(char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    for (size_t end = strlen(text); end && isspace((unsigned char)text[end - 1]);)
        text[--end] = '\0';
    return text;
}

#endif
