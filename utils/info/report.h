/* Each of skua-info's reports is one JSON object, from which the text form is drawn. Those that
 * make one return nullptr if memory ran out. */
#ifndef UTILS_INFO_REPORT_H
#define UTILS_INFO_REPORT_H

#include <jansson.h>

enum { EXIT_TROUBLE = 2 };

/* gather.c and print.c: what Skua finds on this host. */
json_t *report_gather(void);
void report_print(json_t *report);

/* check.c: what happens when it is tried. */
json_t *check_gather(void);
void check_print(json_t *report);

/* ask.c and pending.c: what running processes wait for. pids is an array; if it is empty, all are
 * shown. */
json_t *pending_gather(json_t *pids);
void pending_print(json_t *report);

/* JSON holds only UTF-8, but paths and variables are any bytes. */
json_t *text(const char *bytes);
/* problem is nullptr for what is usable. */
json_t *usability(const char *problem);
json_t *host_name(void);

static inline const char *string_at(json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static inline json_int_t integer_at(json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static inline bool is_usable(json_t *object)
{
    return json_is_true(json_object_get(object, "usable"));
}

#endif
