#include "base/nearest.h"

#include "base/compiler.h"
#include <ctype.h>
#include <string.h>
#include <strings.h>

enum { LONGEST_WORD = 63 };

/* How many letters must be added, dropped or changed. */
static size_t edit_distance(const char *typed, const char *word)
{
    size_t length = strnlen(word, LONGEST_WORD), row[LONGEST_WORD + 1];
    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (; *typed; typed++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            bool differs = tolower((unsigned char)*typed) != tolower((unsigned char)word[j - 1]);
            size_t best = min_size(diagonal + differs, min_size(row[j], row[j - 1]) + 1);
            diagonal = row[j];
            row[j] = best;
        }
    }
    return row[length];
}

bool nearest_consider(struct nearest *nearest, const char *word)
{
    size_t distance = edit_distance(nearest->typed, word);
    if (!nearest->best || distance < nearest->distance) {
        nearest->best = word;
        nearest->distance = distance;
    }
    return strcasecmp(nearest->typed, word) == 0;
}
