/* All that skua-info knows, as one JSON object. The text form is drawn from it. */
#ifndef UTILS_INFO_REPORT_H
#define UTILS_INFO_REPORT_H

#include <jansson.h>

/* NULL if memory ran out. */
json_t *report_gather(void);

void report_print(json_t *report);

#endif
