/* A setting is one row of a table. Parsing, checks, help and the manual all come from the rows. */
#ifndef BASE_SETTING_H
#define BASE_SETTING_H

#include <stddef.h>
#include <stdint.h>

/* A row without a name ends its table. */
struct setting {
    const char *name, *initial, *help;
    /* Gets the value with no space around it, which it may cut up, and a zeroed field. Explains
     * what is wrong. nullptr for the row that says where the others come from. */
    bool (*parse)(const struct setting *row, char *text, void *field);
    size_t offset;              /* Of the field, in the struct of the table's values. */
    uint64_t max;               /* For setting_count. */
    const char *const *choices; /* For setting_choice; nullptr ends them. */
};

/* Room for the values of any table. */
struct setting_values {
    alignas(max_align_t) char bytes[1024];
};

/* Into a uint64_t. */
bool setting_count(const struct setting *row, char *text, void *field);
/* Into an unsigned, as its place among the choices. */
bool setting_choice(const struct setting *row, char *text, void *field);
/* Into a bool. */
bool setting_switch(const struct setting *row, char *text, void *field);

/* Reads digits up to the first other character. */
bool setting_read_number(char **text, uint64_t max, uint64_t *number);

#endif
