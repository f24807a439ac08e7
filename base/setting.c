#include "base/setting.h"

#include "base/error.h"
#include "base/nearest.h"
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

bool setting_read_number(char **text, uint64_t max, uint64_t *number)
{
    errno = 0;
    return isdigit((unsigned char)**text) && (*number = strtoull(*text, text, 10)) <= max && !errno;
}

bool setting_count(const struct setting *row, char *text, void *field)
{
    return (setting_read_number(&text, row->max, field) && !*text) ||
           fail(false, "expected a whole number from 0 to %" PRIu64, row->max);
}

static bool find_word(const char *const *words, const char *text, unsigned *place)
{
    struct nearest nearest = { .typed = text };
    for (*place = 0; words[*place]; ++*place)
        if (nearest_consider(&nearest, words[*place]))
            return true;
    return fail(false, "not a valid value; did you mean %s?", nearest.best);
}

bool setting_choice(const struct setting *row, char *text, void *field)
{
    return find_word(row->choices, text, field);
}

bool setting_switch(UNUSED const struct setting *row, char *text, void *field)
{
    static const char *const pairs[] = { "0",  "1",     "no",   "yes",  "off",
                                         "on", "false", "true", nullptr };
    unsigned place;
    bool found = find_word(pairs, text, &place);
    *(bool *)field = place % 2;
    return found;
}
