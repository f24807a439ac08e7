/* What /proc tells of a process. */
#ifndef UTILS_INFO_PROCESS_H
#define UTILS_INFO_PROCESS_H

#include <sys/types.h>

/* The rest of the first entry that starts with prefix in /proc/PID/NAME, for the caller to free. */
char *process_entry(pid_t pid, const char *name, int delimiter, const char *prefix);

/* Each is -1 if unknown. */
long process_parent(pid_t pid);
long process_rank(pid_t pid);

#endif
