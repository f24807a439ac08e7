/* The administrator's settings files: where they are, and how their lines are read. */
#ifndef PSM_SITE_H
#define PSM_SITE_H

/* place is FILE:LINE. Explains and returns false to refuse the line. */
typedef bool site_visitor(const char *name, const char *value, const char *place);

/* Visits each assignment in the files that choice, a value of SKUA_CONFIG, stands for. Later ones
 * override earlier ones. Explains a failure. */
bool site_read(const char *choice, site_visitor *visit);

#endif
